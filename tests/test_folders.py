"""Long runs: every input is accounted for, and a stop loses nothing."""

import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import magnet, read_grey, records

from magnet.images import write_image
from magnet.runtime.journal import open_journal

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
    (out / "b.bmp.mask.png").write_bytes(b"damaged")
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
