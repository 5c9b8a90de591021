"""`report.json` and `report.html` never cost another report, or a user's file."""

import json

import pytest
from helpers import magnet, report, write_set

BENCH = ["fast", "--seconds", 0.01, "--mode", "dense", "--precision", "fp32", "--backend", "torch"]


@pytest.fixture
def evaluate(tmp_path, eye, eye_mask):
    labelled = write_set(tmp_path / "set", eye[::2, ::2], eye_mask[::2, ::2], "a")

    def run(*options, status=0):
        quick = ["--model", "fast", "--diameter", 192]
        return magnet("eval", labelled, "-o", tmp_path / "out", *quick, *options, status=status)

    return run


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_report_replaces_only_one_on_the_same_subject(tmp_path, evaluate):
    out = tmp_path / "out"
    evaluate()
    evaluate("--threshold", 0.3)
    first = contents(out)
    assert set(first) == {"report.json", "report.html"} and report(out)["threshold"] == 0.3
    output = magnet("bench", *BENCH, "--diameter", 192, "-o", out, status=1)
    assert "report.2.html" in output and "rows" in report(out)
    evaluate()
    found = contents(out)
    assert {name: found[name.replace(".", ".2.")] for name in first} == first
    assert "rows" in json.loads(found["report.3.json"]) and len(found) == 6


@pytest.mark.parametrize("name", ["report.html", "report.json"])
@pytest.mark.parametrize("had_a_report", [False, True])
def test_a_users_file_stops_the_command_before_its_work(tmp_path, evaluate, name, had_a_report):
    out = tmp_path / "out"
    out.mkdir()
    if had_a_report:
        evaluate()
    (out / name).write_text('{"mine": 1}')
    before = contents(out)
    assert name in evaluate(status=2)
    assert name in magnet("bench", "-o", out, status=2)
    assert contents(out) == before
