import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import dice, needs, read_grey

from magnet.io.images import write_image
from magnet.model.finding import find_model

EXAMPLES = Path(__file__).parent.parent / "examples"
RAY = EXAMPLES / "ray_cohort.py"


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


@pytest.fixture
def guarded(tmp_path):
    """An environment with an empty home, in which no Python process can leave this machine."""
    (tmp_path / "home").mkdir()
    shutil.copy(
        Path(__file__).parent / "doubles" / "network_guard.py", tmp_path / "sitecustomize.py"
    )
    dropped = re.compile(r"(?i)^RAY_|_proxy$|^MAGNET_CACHE$|^XDG_")
    kept = {name: value for name, value in os.environ.items() if not dropped.search(name)}
    own = {"HOME": tmp_path / "home", "PYTHONPATH": tmp_path, "NETWORK_LOG": tmp_path / "log"}
    return kept | {name: str(path) for name, path in own.items()}


@needs("ray")
def test_the_ray_example_keeps_to_this_machine_and_out_of_the_home(
    tmp_path, guarded, eye, eye_mask
):
    write_image(tmp_path / "in" / "sub" / "a.png", eye)
    (tmp_path / "in" / "b.png").write_text("no picture")
    corrected = tmp_path / "out" / "sub" / "a.png.mask.png"
    write_image(corrected, ~eye_mask)
    done = run(sys.executable, RAY, tmp_path / "in", tmp_path / "out", env=guarded, timeout=300)
    assert done.stdout.count('"ok"') == done.stdout.count('"failed"') == 1, done.stderr
    assert dice(read_grey(corrected.with_name("a.png.2.mask.png")) > 0, eye_mask) > 0.999
    np.testing.assert_array_equal(read_grey(corrected) > 0, ~eye_mask)
    log = (tmp_path / "log").read_text()
    assert "dashboard.py" in log and "stopped" not in log  # that is the process that would probe
    assert not list((tmp_path / "home").iterdir())


@needs("ray")
def test_the_ray_example_joins_the_cluster_at_ray_address(tmp_path, guarded, eye):
    write_image(tmp_path / "in" / "a.png", eye)
    code = f"""
import os, runpy, subprocess, sys
example = runpy.run_path({str(RAY)!r})
ray = example["ray"]
with example["cluster"]():
    address = ray.get_runtime_context().gcs_address
    command = [sys.executable, {str(RAY)!r}, "in", "out"]
    subprocess.run(command, env=os.environ | {{"RAY_ADDRESS": address}}, check=True)
    print(len(ray._private.state.jobs()), "jobs")
"""
    done = run(sys.executable, "-c", code, env=guarded, cwd=tmp_path, timeout=300)
    assert '"ok"' in done.stdout and "2 jobs" in done.stdout, done.stderr
