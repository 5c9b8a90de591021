"""Long runs: every input is accounted for, and a stop loses nothing."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from helpers import magnet, read_grey, records

from magnet.cohort.journal import open_journal
from magnet.io.images import write_image

SMALL = ["--model", "fast", "--diameter", "256"]


@pytest.fixture
def folder(tmp_path, eye):
    for turns, name in enumerate("abc"):
        write_image(tmp_path / "in" / f"{name}.bmp", np.rot90(eye, turns))
    return tmp_path / "in"


def run(folder, *options, status=0):
    """The outputs that this run wrote."""
    out = folder.parent / "out"
    before = {path: path.stat().st_ino for path in out.glob("*.*.*")}
    magnet("segment", folder, "-o", out, *SMALL, *options, status=status)
    return {path.name for path in out.glob("*.*.*") if before.get(path) != path.stat().st_ino}


def test_only_what_is_outdated_is_redone(folder, eye):
    out, every = folder.parent / "out", {f"{name}.bmp.mask.png" for name in "abc"}
    assert run(folder) == every
    assert run(folder) == set()
    facts = (folder / "a.bmp").stat()
    write_image(folder / "a.bmp", eye[::-1])
    os.utime(folder / "a.bmp", ns=(facts.st_atime_ns, facts.st_mtime_ns))
    (out / "b.bmp.mask.png").unlink()
    assert run(folder) == every - {"c.bmp.mask.png"}
    assert run(folder, "--precision", "fp32") == every
    assert run(folder, "--model", "base") == every
    assert [record["model"] for record in records(out)] == ["base"] * 3


def test_no_outdated_output_is_left(folder):
    out = folder.parent / "out"
    run(folder, "--overlay")
    assert run(folder) == set() and len(list(out.glob("*.overlay.jpg"))) == 3
    run(folder, "--probability")
    assert all(record["overlay"] and record["probability"] for record in records(out))
    (folder / "c.bmp").write_bytes(b"no picture")
    run(folder, "--diameter", 320, status=1)
    names = {"a.bmp.mask.png", "b.bmp.mask.png", "results.jsonl"}
    assert {path.name for path in out.iterdir()} == names


def test_every_file_counts_but_hidden_ones(folder):
    for name in ("Thumbs.db", ".DS_Store", "desktop.ini", "__MACOSX/a.bmp", "notes.txt"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("text")
    os.mkfifo(folder / "pipe.png")
    (folder / "loop").symlink_to(folder)
    (folder / "gone.jpg").symlink_to("nowhere")
    run(folder, status=1)
    failed = [r for r in records(folder.parent / "out") if r["status"] == "failed"]
    assert [Path(record["input"]).name for record in failed] == [
        "gone.jpg",
        "notes.txt",
        "pipe.png",
    ]
    assert len(records(folder.parent / "out")) == 6


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_goes_on(folder, stop):
    out = folder.parent / "out"
    for number in range(80):
        os.link(folder / "a.bmp", folder / f"{number}.bmp")
    process = subprocess.Popen(
        [sys.executable, "-m", "magnet", "segment", folder, "-o", out, *SMALL]
    )
    while len(list(out.glob("*.png"))) < 8 and process.poll() is None:
        time.sleep(0.005)
    process.send_signal(stop)
    assert process.wait() != 0
    assert all(read_grey(path) is not None for path in out.glob("*.png"))
    assert 0 < len(run(folder)) < 80
    assert [record["status"] for record in records(out)] == ["ok"] * 83
    assert len(list(out.iterdir())) == 84


def test_a_full_disk_stops_the_run_and_loses_nothing(folder, monkeypatch):
    write, masks = Path.write_bytes, []

    def filling(path, data):
        masks.extend([path] * data.startswith(b"\x89PNG"))
        if len(masks) > 1:
            write(path, data[:10])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, data)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", filling)
        output = magnet("segment", folder, "-o", folder.parent / "out", *SMALL, status=1)
    assert "No space left" in output
    assert all(read_grey(path) is not None for path in folder.parent.glob("out/*.png"))
    run(folder)
    assert [record["status"] for record in records(folder.parent / "out")] == ["ok"] * 3


def test_two_runs_never_share_a_folder(folder):
    with open_journal(folder.parent / "out"):
        output = magnet("segment", folder, "-o", folder.parent / "out", *SMALL, status=1)
    assert "another run" in output


def test_nor_do_they_on_windows(folder, monkeypatch):
    """`msvcrt` is a double that fails as the real one is documented to."""
    fcntl = pytest.importorskip("fcntl")

    def locking(handle, mode, length):
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise PermissionError(errno.EACCES, "Permission denied") from None

    monkeypatch.setitem(sys.modules, "msvcrt", SimpleNamespace(locking=locking, LK_NBLCK=2))
    monkeypatch.setattr("magnet.io.locks.sys", SimpleNamespace(platform="win32"))
    test_two_runs_never_share_a_folder(folder)
    assert len(run(folder)) == 3
    assert not list((folder.parent / "out").glob(".*"))


@pytest.mark.parametrize(
    "resave",
    [bytes.rstrip, lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n") + b"\r\n"],
    ids=["no final newline", "Notepad"],
)
def test_a_journal_that_an_editor_saved_keeps_every_record(folder, eye, resave):
    out = folder.parent / "out"
    run(folder)
    (out / "results.jsonl").write_bytes(resave((out / "results.jsonl").read_bytes()))
    write_image(folder.parent / "other" / "c.bmp", eye)
    assert run(folder.parent / "other") == {"c.bmp.2.mask.png"}
    assert len(records(out)) == 4


@pytest.mark.parametrize("kept", [3, 200])
def test_a_record_cut_short_costs_no_mask(folder, eye, kept):
    out = folder.parent / "out"
    run(folder)
    *whole, last = (out / "results.jsonl").read_bytes().splitlines(keepends=True)
    (out / "results.jsonl").write_bytes(b"".join(whole) + last[:kept])
    write_image(folder.parent / "other" / "c.bmp", eye)
    assert run(folder.parent / "other") == {"c.bmp.2.mask.png"}
    run(folder)
    assert records(out)[-1]["mask"] == "c.bmp.mask.png"


@pytest.mark.parametrize("text", ["my notes", '{"input": "a", "path": "b", "name": "c"}', "[1]"])
def test_a_users_own_results_file_is_left_alone(folder, text):
    (folder / "results.jsonl").write_text(text)
    assert "not as magnet wrote it" in magnet("segment", folder, "-o", folder, *SMALL, status=1)
    assert (folder / "results.jsonl").read_text() == text


def test_a_corrected_mask_is_kept_and_the_new_one_takes_the_next_name(folder):
    out = folder.parent / "out"
    run(folder, "--overlay")
    right = (out / "a.bmp.mask.png").read_bytes()
    write_image(out / "a.bmp.mask.png", read_grey(out / "a.bmp.mask.png")[::-1])
    corrected = (out / "a.bmp.mask.png").read_bytes()
    output = magnet("segment", folder, "-o", out, *SMALL)
    assert "kept: a.bmp.mask.png" in output and "is a.bmp.2.mask.png" in output
    assert (out / records(out)[0]["mask"]).read_bytes() == right
    assert records(out)[0]["overlay"] == "a.bmp.2.overlay.jpg"
    assert run(folder) == set()
    assert "a.bmp.2.mask.png" in run(folder, "--diameter", 320)
    assert (out / "a.bmp.mask.png").read_bytes() == corrected


def test_files_that_magnet_never_wrote_are_kept(folder):
    out = folder.parent / "out"
    (out / "b.bmp.mask.png").mkdir(parents=True)
    (out / "c.bmp.mask.png").symlink_to("nowhere")
    for name in ("a.bmp.mask.png", "a.bmp.2.overlay.jpg"):
        (out / name).write_text("mine")
    magnet("segment", folder, "-o", out, *SMALL, "--overlay")
    assert [record["name"] for record in records(out)] == ["a.bmp.3", "b.bmp.2", "c.bmp.2"]
    assert (out / "a.bmp.mask.png").read_text() == (out / "a.bmp.2.overlay.jpg").read_text()
    assert (out / "c.bmp.mask.png").is_symlink()


@pytest.mark.parametrize("step", ["io.decoders.pillow.pixels_of", "runtime.segmenter.prepare"])
@pytest.mark.parametrize("error", [MemoryError(), cv2.error("(-4:Insufficient memory) Failed")])
def test_short_of_memory_a_good_mask_stays(folder, monkeypatch, step, error):
    out = folder.parent / "out"
    run(folder)
    with monkeypatch.context() as patch:
        patch.setattr(f"magnet.{step}", Mock(side_effect=error))
        run(folder, "--overlay", status=1)
    assert all("not enough memory" in record["reason"] for record in records(out))
    assert run(folder) == set() and len(list(out.glob("*.mask.png"))) == 3
    assert [record["status"] for record in records(out)] == ["ok"] * 3


def test_a_failed_read_forgets_no_output(folder, eye):
    out, photograph = folder.parent / "out", folder / "a.bmp"
    magnet("segment", photograph, "-o", out, *SMALL, "--overlay")
    photograph.unlink()
    for _ in range(2):
        magnet("segment", photograph, "-o", out, *SMALL, status=1)
    write_image(photograph, eye[::-1])
    magnet("segment", photograph, "-o", out, *SMALL)
    assert {path.name for path in out.iterdir()} == {"a.bmp.mask.png", "results.jsonl"}


def test_pictures_too_long_for_their_outputs_stop_nothing(folder):
    out = folder.parent / "out"
    write_image(folder / "0.bmp", np.zeros((8, 70_000), np.uint8))
    (folder / "1.pgm").write_bytes(b"P5 1000001 1 255\n" + bytes(1_000_001))
    run(folder, "--overlay", status=1)
    assert [record["status"] for record in records(out)] == ["flagged", "failed", *["ok"] * 3]
    assert read_grey(out / "0.bmp.mask.png").shape == (8, 70_000)
    assert read_grey(out / "0.bmp.overlay.jpg").shape[1] == 65_500


def test_a_record_that_lacks_any_field_is_redone_under_its_own_name(tmp_path, eye):
    out, journal = tmp_path / "out", tmp_path / "out" / "results.jsonl"
    write_image(tmp_path / "in" / "a.bmp", eye)
    run(tmp_path / "in")
    (whole,) = records(out)
    for field in whole.keys() - {"input", "status", "mask", "checksum", "path", "name"}:
        journal.write_text(json.dumps({key: whole[key] for key in whole if key != field}))
        assert run(tmp_path / "in") == {"a.bmp.mask.png"}, field
        assert records(out) == [whole]
