import shutil
import time

import numpy as np
import onnx
import pytest
from helpers import magnet, python_without, report, swap_file, write_set

from magnet.benchmarks.latency import bench
from magnet.benchmarks.timing import Contender, race
from magnet.model.finding import find_model

QUICK = ["--seconds", 0.2, "--diameter", 256, "--device", "cpu"]
ONE_ROW = [*QUICK, "--mode", "dense", "--backend", "onnxruntime", "--precision", "int8"]


def save_rival(path, sides):
    text = f"""<ir_version: 8, opset_import: ["" : 17]>
    rival (float[1, 3, {sides}] x) => (float[1, 1, {sides}] y)
    {{ y = ReduceMean <axes = [1]> (x) }}"""
    onnx.save(onnx.parser.parse_model(text), path)
    return path


def test_times_and_checks_everything_at_hand(tmp_path, eye, eye_mask):
    images = write_set(tmp_path / "set", eye, eye_mask, ["<b>"])
    options = ["--images", images, "--against", save_rival(tmp_path / "rival.onnx", "64, 96")]
    output = magnet("bench", "fast", "-o", tmp_path, *QUICK, *options, "--sweep")
    found, page = report(tmp_path), (tmp_path / "report.html").read_text()
    rows = {row["name"]: row for row in found["rows"]}
    baseline = rows["patch baseline"]
    assert (baseline["backend"], baseline["mode"], baseline["speedup"]) == ("torch", "patch", 1)
    kinds = {(row["precision"], row["mode"]) for row in rows.values()}
    assert kinds >= {(kind, mode) for kind in ("fp32", "int8") for mode in ("dense", "patch")}
    for name, row in rows.items():
        assert 0 < row["p50_ms"] <= row["p95_ms"] <= row["p99_ms"]
        assert set(row["stages"]) == {"decode", "preprocessing", "network", "postprocessing"}
        assert min(row[key] for key in ("cold_start_ms", "peak_memory_mb", "file_bytes")) > 0
        assert name in output and name in page
        if row["backend"] != "torch":
            assert row["parity"]["dice"] >= 0.98 and row["parity"]["centreline_dice"] > 0.9
            assert abs(row["label_dice_change"]) < 0.02
    assert "onnxruntime fp16" in {row["name"] for row in found["unavailable"]}
    assert found["rivals"][0]["samples"] and "times the speed of" in output
    by_diameter = [row["dice"] for row in found["sweep"] if row["mode"] == "dense"]
    assert by_diameter[0] < by_diameter[-1] and len(found["sweep"]) > len(by_diameter)
    assert "<svg" in page and "data:image/png" in page
    assert "<b>" not in page and "&lt;b&gt;.jpg" in page and 'src="http' not in page


def without_torch(*arguments):
    code = f"from magnet.cli import main; main({['bench', *map(str, arguments)]!r})"
    return python_without(["torch"], code)


def test_without_torch_it_uses_the_bundles_references_and_keeps_a_budget(tmp_path):
    done = without_torch("fast", "-o", tmp_path, *ONE_ROW, "--budget-ms", 1e6)
    assert done.returncode == 0, done.stderr
    assert [row["parity"]["frames"] for row in report(tmp_path)["rows"]] == [4]
    (row,) = report(tmp_path)["rows"]
    assert row["samples"] >= 100 and row["parity"]["worst"]["photograph"].startswith("sample")
    page = (tmp_path / "report.html").read_text()
    opening, _, rest = page.partition("<h2>")
    for words in (
        "passed",
        "0.98",
        "1e+06 ms",
        report(tmp_path)["date"],
        row["checksum"],
        "sample",
    ):
        assert words in opening
    assert "x baseline" not in rest and "<details><summary>Rows that did not run" in rest
    done = without_torch("fast", "-o", tmp_path, *ONE_ROW, "--budget-ms", 1e-6)
    assert done.returncode == 1 and "has a p99 of" in done.stderr


def test_a_budget_is_inconclusive_without_time_for_enough_samples(tmp_path, monkeypatch):
    monkeypatch.setattr("magnet.benchmarks.budget._MOST_MILLISECONDS", 1)
    options = [*ONE_ROW, "--seconds", 0.001, "--budget-ms", 1e6]
    assert "inconclusive" in magnet("bench", "fast", "-o", tmp_path, *options, status=1)


def test_a_copy_of_a_shipped_bundle_meets_pytorch_on_the_test_part(tmp_path, eye, eye_mask):
    bundle = shutil.copytree(find_model("fast").bundle, tmp_path / "bundle")
    write_set(tmp_path / "set" / "train", eye, eye_mask, "abc")
    write_set(tmp_path / "set" / "test", eye, eye_mask, "d")
    magnet("bench", bundle, "-o", tmp_path, *ONE_ROW, "--images", tmp_path / "set")
    found = report(tmp_path)
    assert (found["data"], found["photographs"]) == ("set (test)", ["d.jpg"])
    parity = found["rows"][0]["parity"]
    assert (parity["against"], parity["worst"]["photograph"]) == ("PyTorch", "d.jpg")


def test_a_wrong_model_and_comparing_nothing_both_fail(tmp_path):
    bundle = shutil.copytree(find_model("fast").bundle, tmp_path / "bundle")
    swap_file(bundle, "cpu.int8.onnx", (find_model("base").bundle / "cpu.int8.onnx").read_bytes())
    assert "beyond tolerance" in magnet("bench", bundle, "-o", tmp_path, *ONE_ROW, status=1)
    assert not report(tmp_path)["passed"]
    nothing = bench([find_model("fast").weights], seconds=0.01, mode="dense", device="cpu")
    assert "nothing was compared" in str(*nothing.report["failures"])


def test_a_rival_must_have_a_fixed_shape(tmp_path):
    rival = save_rival(tmp_path / "free.onnx", "H, W")
    output = magnet("bench", "fast", "-o", tmp_path, *ONE_ROW, "--against", rival, status=1)
    assert "free.onnx" in output and "expected a fixed" in output


def test_a_race_interleaves_and_gives_everyone_every_frame(monkeypatch):
    clock, order = [0.0], []
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    def costing(name, seconds):
        def segment(frame):
            clock[0] += seconds
            order.append(name)
            return frame

        return Contender(name, segment)

    laps = race([costing("quick", 0.01), costing("slow", 0.2)], ["a", "b"], seconds=2)
    assert laps["quick"].results == laps["slow"].results == ["a", "b"]
    assert laps["slow"].summary()["p99_ms"] == pytest.approx(200)
    assert len(laps["quick"].milliseconds) > 90
    assert np.count_nonzero(np.diff([name == "slow" for name in order])) >= 5
