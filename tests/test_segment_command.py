from pathlib import Path

import numpy as np
import pytest
from helpers import magnet, python_without, read_grey, records

from magnet import __version__
from magnet.cohort.folders import segment_files
from magnet.cohort.inputs import find_inputs
from magnet.io.images import encode_image, read_image, write_image


def segment(*arguments, status=0):
    return magnet("segment", *arguments, "--model", "fast", status=status)


def test_writes_mask_overlay_probability_and_record(tmp_path, eye, eye_mask):
    photograph, out = tmp_path / "œil 眼.PNG", tmp_path / "out"
    write_image(photograph, eye)
    assert "int8" in segment(photograph, "-o", out, "--overlay", "--probability")
    (record,) = records(out)
    expected = {"input": str(photograph), "status": "ok", "reason": None, "device": "cpu"}
    assert record.items() >= (expected | {"precision": "int8", "version": __version__}).items()
    assert len(record["checksum"]) == 64
    np.testing.assert_array_equal(read_grey(out / record["mask"]), eye_mask * 255)
    assert read_grey(out / record["probability"])[eye_mask].min() >= 255 * record["threshold"] - 1
    change = np.abs(read_image(out / record["overlay"]).astype(int) - eye).max(2)
    assert change[eye_mask].mean() > 10 * change[~eye_mask].mean()


def test_bad_files_fail_by_name_while_the_rest_finish(tmp_path, eye):
    jpeg = encode_image(eye, ".jpg")
    files = {"cut.jpg": jpeg[:9000], "empty.png": b"", "good.jpg": jpeg, "text.tif": b"hello"}
    for name, content in (files | {"._good.jpg": b"resource fork"}).items():
        (tmp_path / name).write_bytes(content)
    output = segment(tmp_path, tmp_path / "gone.jpg", "-o", tmp_path / "out", status=1)
    found = {Path(record["input"]).name: record for record in records(tmp_path / "out")}
    assert found.pop("good.jpg")["status"] == "ok"
    assert set(found) == {"cut.jpg", "empty.png", "text.tif", "gone.jpg"}
    for name, record in found.items():
        assert (record["status"], record["mask"]) == ("failed", None)
        assert name in record["reason"] and name in output
    assert "5/5" in output


def test_equal_names_never_share_an_output_even_across_runs(tmp_path, fast, eye):
    names = ["one/a.png", "one/a.bmp", "one/sub/a.png", "two/a.png"]
    for turns, name in enumerate(names):
        write_image(tmp_path / name, np.rot90(eye, turns))
    for folder in ("one", "two", "one"):
        segment(tmp_path / folder, "-o", tmp_path / "out")
    assert len(records(tmp_path / "out")) == len(names)
    for record in records(tmp_path / "out"):
        written = read_grey(tmp_path / "out" / record["mask"]) > 0
        np.testing.assert_array_equal(written, fast.segment(record["input"]).mask)


def test_outputs_are_not_taken_for_inputs_and_inputs_are_not_overwritten(tmp_path, eye):
    write_image(tmp_path / "a.png", eye)
    for _ in range(2):
        segment(tmp_path, "-o", tmp_path, "--overlay")
    assert len(records(tmp_path)) == 1
    write_image(tmp_path / "a.png.mask.png", eye)
    output = segment(tmp_path / "a.png", tmp_path / "a.png.mask.png", "-o", tmp_path)
    assert "kept: a.png.mask.png" in output and records(tmp_path)[0]["mask"] == "a.png.2.mask.png"
    np.testing.assert_array_equal(read_image(tmp_path / "a.png.mask.png"), eye)


def test_a_flag_fails_only_under_strict(tmp_path, eye):
    write_image(tmp_path / "small.png", eye[::2, ::2])
    segment(tmp_path / "small.png", "-o", tmp_path / "out")
    (record,) = records(tmp_path / "out")
    assert (record["status"], record["flags"]) == ("flagged", ["low_resolution"])
    assert read_grey(tmp_path / "out" / record["mask"]).any()
    segment(tmp_path / "small.png", "-o", tmp_path / "out", "--strict", status=1)


def test_a_run_cut_short_has_a_record_for_every_mask(tmp_path, fast, eye):
    for name in "abcdef":
        write_image(tmp_path / "in" / f"{name}.bmp", eye)
    inputs, out = find_inputs([tmp_path / "in"]), tmp_path / "out"
    run = segment_files(fast, inputs, out, overlay=False, probability=False)
    next(run)
    run.close()
    assert [record["mask"] for record in records(out)] == sorted(p.name for p in out.glob("*.png"))


def test_exit_statuses(tmp_path):
    assert "no photographs" in segment(tmp_path, "-o", tmp_path / "out", status=1)
    assert "stride" in segment("--sample", "-o", tmp_path, "--stride", 0, status=2)
    segment("-o", tmp_path, status=2)


@pytest.mark.parametrize(
    ("absent", "arguments", "extra"),
    [
        ("torch", ["train", "."], "train"),
        ("onnx", ["export"], "export"),
        ("torch", ["segment", "--sample", "--backend", "torch"], "train"),
        ("onnxruntime", ["segment", "--sample", "--backend", "onnxruntime"], "onnxruntime"),
    ],
)
def test_a_missing_extra_prints_its_install_command(tmp_path, absent, arguments, extra):
    code = f"from magnet.cli import main; main({[*arguments, '-o', str(tmp_path)]!r})"
    done = python_without([absent], code)
    assert done.returncode == 1
    assert f'pip install ".[{extra}]"' in done.stderr
    assert "Traceback" not in done.stderr
