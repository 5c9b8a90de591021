import os
import re
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import dice, needs, read_grey

from magnet.images import write_image
from magnet.models import find_model

EXAMPLES = Path(__file__).parent.parent / "examples"


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def test_cpp_with_onnxruntime(tmp_path, eye, eye_mask):
    if not (prefix := os.environ.get("MAGNET_ONNXRUNTIME_CPP")):
        pytest.skip("MAGNET_ONNXRUNTIME_CPP does not point at ONNX Runtime's C++ files")
    for step in (
        ["-S", EXAMPLES / "onnxruntime", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}"],
        ["--build", tmp_path],
    ):
        assert (done := run("cmake", *step)).returncode == 0, done.stderr
    pipeline = find_model("fast").bundle / "pipeline.onnx"
    for name, frame, status in (("black", 0 * eye, 3), ("eye", eye, 0)):
        write_image(tmp_path / f"{name}.ppm", frame)
        done = run(tmp_path / "segment", pipeline, tmp_path / f"{name}.ppm", tmp_path / "mask.pgm")
        assert (done.returncode, "too_dark" in done.stdout) == (status, name == "black")
    assert dice(read_grey(tmp_path / "mask.pgm") > 0, eye_mask) >= 0.97


def test_the_camera_loop_drops_stale_frames(tmp_path, eye, eye_mask):
    video = cv2.VideoWriter(
        str(tmp_path / "in.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 500, (706, 706)
    )
    for _ in range(40):
        video.write(np.ascontiguousarray(eye[..., ::-1]))
    video.release()
    options = ["--save", tmp_path / "out.avi", "--model", "base"]
    done = run(sys.executable, EXAMPLES / "camera.py", tmp_path / "in.avi", *options)
    shown, total = map(int, re.search(r"showed (\d+) of (\d+)", done.stdout).groups())
    assert 0 < shown < total == 40
    picture = cv2.VideoCapture(str(tmp_path / "out.avi")).read()[1]
    assert picture[eye_mask][:, 0].mean() > eye[eye_mask][:, 2].mean() + 50


@needs("ray")
def test_a_segmenter_serves_as_a_ray_data_actor(tmp_path, eye, eye_mask):
    write_image(tmp_path / "in" / "sub" / "a.png", eye)
    (tmp_path / "in" / "b.png").write_text("no picture")
    local = os.environ | {"RAY_ADDRESS": "local", "RAY_USAGE_STATS_ENABLED": "0"}
    local["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # keeps Ray on the loopback address
    # Without a cluster file Ray probes cloud metadata addresses, even with reporting off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    local["HOME"] = str(tmp_path)
    script = EXAMPLES / "ray_cohort.py"
    done = run(sys.executable, script, tmp_path / "in", tmp_path / "out", env=local, timeout=300)
    assert done.stdout.count('"ok"') == done.stdout.count('"failed"') == 1, done.stderr
    assert dice(read_grey(tmp_path / "out" / "sub" / "a.png.mask.png") > 0, eye_mask) > 0.999
