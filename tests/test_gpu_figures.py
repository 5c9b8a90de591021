import multiprocessing
import os
import time
import warnings
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from doubles.cpu_for_cuda import fake_onnxruntime_cuda, fake_torch_cuda
from helpers import magnet, report

from magnet import MagnetWarning
from magnet.benchmarks.figures import apart, card, passes, run, sampling
from magnet.benchmarks.figures.networks import Network
from magnet.benchmarks.figures.plan import BASELINE, NETWORK_ALONE, make_plan
from magnet.benchmarks.timing import Laps
from magnet.errors import BackendError, UsageError
from magnet.runtime.backends import table

QUICK = ["--gpu-figures", "--seconds", 0.01, "--diameter", 192]


def rows_in(folder):
    return {row["name"]: row for row in report(folder)["rows"]}


def only_backends(monkeypatch, *names):
    def probe(row):
        if row.name not in names:
            raise BackendError("it is absent")

    rows = [replace(row, probe=partial(probe, row)) for row in table.ROWS]
    monkeypatch.setattr(table, "ROWS", rows)


@pytest.fixture
def in_process(monkeypatch):
    """Doubles do not reach a new process, and each would import torch again."""
    monkeypatch.setattr(apart, "results_of", lambda work, seconds: work())
    monkeypatch.setattr(apart, "run_magnet", lambda arguments, seconds: magnet(*arguments))


@pytest.fixture
def made_up_rows(monkeypatch):
    """Each row takes 2 ms a frame, unless the returned mapping has other work for its name."""
    others = {}

    def results_of(work, seconds):
        figure = work.args[0]
        if figure.name in others:
            return others[figure.name](figure)
        return [timed(figure, 2)]

    monkeypatch.setattr(apart, "results_of", results_of)
    only_backends(monkeypatch, "torch")
    return others


def timed(figure, milliseconds):
    return replace(figure, timing=Laps([milliseconds] * 100).timing())


def small_rival(device):
    return partial(torch.nn.Conv2d(3, 1, 3).to(device), torch.rand(1, 3, 32, 32, device=device))


def test_a_rehearsal_says_so_and_gives_every_kind_of_figure(tmp_path, in_process):
    output = magnet("bench", "fast", "-o", tmp_path, *QUICK, "--device", "cpu")
    rows = rows_in(tmp_path)
    assert "rehearsal on the CPU" in output and report(tmp_path)["rehearsal"]
    assert "rehearsal on the CPU" in (tmp_path / "report.html").read_text()
    assert rows.pop(NETWORK_ALONE)["timing"]["p50_ms"] > 0
    assert {"fast torch fp32", "fast onnxruntime int8"} <= set(rows)
    for name, row in rows.items():
        assert name == "{model} {backend} {precision}".format(**row["setup"]) and name in output
        assert min(row["timing"]["p99_ms"], row["first_seconds"]) > 0
        assert row["network_with_copies_ms"] > 0
        assert row["parity"]["against"] == "PyTorch"
        assert min(row["parity"]["dice"], row["frame_dice"]) > 0.97


def test_torch_alone_gives_the_headline_figures(tmp_path, in_process, monkeypatch):
    fake_torch_cuda(monkeypatch)
    only_backends(monkeypatch, "torch")
    replayed = passes.replayed
    monkeypatch.setattr(passes, "replayed", lambda load, device: replayed(load, "cpu"))
    rivals = [Network("rival", small_rival)]
    found = run.gpu_figures(tmp_path, ["fast"], rivals=rivals, diameter=192, seconds=0.01)
    rows = {row.name: row for row in found.rows}
    assert found.passed and not found.rehearsal, found.failures
    assert list(rows) == ["fast torch fp16", NETWORK_ALONE, "rival", "fast torch fp32"]
    assert rows["fast torch fp16"].how == "whole frame on the GPU"
    assert rows["fast torch fp16"].parity.verdict.parity.dice >= 0.998
    assert [(ratio.name, ratio.over) for ratio in found.ratios] == [(NETWORK_ALONE, "rival")]
    assert set(found.unavailable) == {"onnxruntime", "tensorrt"}


def test_a_backends_warning_is_printed_under_the_table(tmp_path, in_process, monkeypatch):
    def open_slowly(source, request):
        warnings.warn("no compiler", MagnetWarning, stacklevel=1)
        warnings.warn("a library's chatter", stacklevel=1)
        return first.open(source, request)

    first = table.ROWS[0]
    only_backends(monkeypatch)
    monkeypatch.setattr(table, "ROWS", [replace(first, open=open_slowly), *table.ROWS[1:]])
    options = ["--device", "cpu", "--backend", first.name]
    output = magnet("bench", "fast", "-o", tmp_path, *QUICK, *options)
    assert f"fast {first.name} int8: no compiler" in output and "chatter" not in output


def test_the_baseline_is_eager_fp32_patches_at_stride_16(tmp_path, in_process, monkeypatch):
    only_backends(monkeypatch, "torch")
    found = run.gpu_figures(tmp_path, ["base"], device="cpu", diameter=96, seconds=0.01)
    dense, baseline = found.rows
    setup = baseline.setup
    assert (setup.backend, setup.precision, setup.mode) == ("torch", "fp32", "patch")
    assert setup.stride == 16
    (ratio,) = found.ratios
    assert ratio.times == dense.timing.frames_per_second / baseline.timing.frames_per_second


def test_engines_are_built_in_a_folder_that_goes(tmp_path, in_process, gpu_double, monkeypatch):
    fake_onnxruntime_cuda(monkeypatch)
    only_backends(monkeypatch, "tensorrt", "onnxruntime")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    output = magnet("bench", "fast", "-o", tmp_path, *QUICK)
    rows = rows_in(tmp_path)
    runners = ["tensorrt fp16", "onnxruntime fp16", "tensorrt int8", "onnxruntime fp32"]
    assert sorted(rows) == sorted(f"fast {runner}" for runner in runners)
    assert all(row["parity"]["dice"] >= 0.98 for row in rows.values())
    assert rows["fast tensorrt int8"]["build_seconds"] > 0
    assert report(tmp_path)["gpu"] in output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["report.html", "report.json"]


def test_an_engine_that_fails_to_build_costs_only_its_row(tmp_path, made_up_rows, monkeypatch):
    def fail(arguments, seconds):
        assert ("1000x1000" in arguments) == ("fp16" in arguments)
        raise BackendError("no tactic")

    only_backends(monkeypatch, "torch", "tensorrt")
    monkeypatch.setattr(apart, "run_magnet", fail)
    found = run.gpu_figures(tmp_path, ["fast"])
    assert found.failures == [
        f"fast tensorrt {precision}: building engines: no tactic" for precision in ("fp16", "int8")
    ]
    assert all(bool(row.timing) == ("torch" in row.name) for row in found.rows)


def test_engines_that_passed_are_timed_though_another_failed(tmp_path, made_up_rows, monkeypatch):
    def half_succeed(arguments, seconds):
        Path(arguments[arguments.index("-o") + 1], "manifest.json").touch()
        raise BackendError("no engine for whole frames")

    only_backends(monkeypatch, "tensorrt")
    monkeypatch.setattr(apart, "run_magnet", half_succeed)
    assert all(row.timing and row.failures for row in run.gpu_figures(tmp_path).rows)


def test_the_headline_rows_come_first(monkeypatch):
    only_backends(monkeypatch, "torch", "tensorrt", "onnxruntime")
    plan = make_plan(["base", "fast"], "auto", "cuda:0", None, [Network("rival", small_rival)])
    names = [job.name for job in plan.jobs]
    assert names[:5] == ["fast torch fp16", "base torch fp16", BASELINE, NETWORK_ALONE, "rival"]
    assert names[5:7] == ["fast tensorrt fp16", "base tensorrt fp16"]
    assert len(set(names)) == len(names) == 15


def test_a_row_that_fails_keeps_its_figures_and_costs_no_other(tmp_path, made_up_rows):
    def fails_late(figure):
        yield timed(figure, 1)
        raise BackendError("<illegal> address")

    made_up_rows["base torch fp16"] = fails_late
    output = magnet("bench", "-o", tmp_path, "--gpu-figures", status=1)
    assert all("timing" in row for row in rows_in(tmp_path).values())
    assert "base torch fp16: <illegal> address" in output and not report(tmp_path)["passed"]
    assert f"base torch fp16: 2.00 times the frames/s of {BASELINE}" in output
    assert "&lt;illegal&gt;" in (tmp_path / "report.html").read_text()


def test_a_run_that_is_ended_leaves_what_it_had(tmp_path, made_up_rows):
    def is_interrupted(figure):
        yield timed(figure, 1)
        raise KeyboardInterrupt

    made_up_rows["base torch fp16"] = is_interrupted
    with pytest.raises(KeyboardInterrupt):
        run.gpu_figures(tmp_path)
    done, interrupted, *rest = report(tmp_path)["rows"]
    assert done["timing"] and not done["failures"]
    assert interrupted["timing"] and interrupted["failures"] == ["the run ended during this row"]
    assert all(row["failures"] == ["not reached"] for row in rest)


def test_rows_that_all_hang_end_within_the_limit(tmp_path, monkeypatch):
    now = [0.0]

    def hangs(work, seconds):
        now[0] += seconds
        raise BackendError("stopped")

    only_backends(monkeypatch, "torch")
    monkeypatch.setattr(apart, "results_of", hangs)
    monkeypatch.setattr(run, "time", SimpleNamespace(monotonic=lambda: now[0]))
    found = run.gpu_figures(tmp_path)
    assert found.seconds == 9 * 60
    assert [row.failures for row in found.rows] == [("stopped",)] * 5 + [("not reached",)]


def test_a_second_run_keeps_the_first_ones_report(tmp_path, made_up_rows):
    magnet("bench", "-o", tmp_path, "--gpu-figures")
    output = magnet("bench", "-o", tmp_path, "--gpu-figures", "--device", "cpu")
    assert "report.2.html" in output and not (tmp_path / "report.3.json").exists()


def test_a_process_gives_its_results_and_then_its_reason():
    assert list(apart.results_of(partial(range, 2), 120)) == [0, 1]
    results = apart.results_of(partial(map, int, "1x"), 120)
    assert next(results) == 1
    with pytest.raises(BackendError, match="ValueError: invalid literal"):
        next(results)
    with pytest.raises(BackendError, match="died with status 7"):
        list(apart.results_of(partial(os._exit, 7), 120))


def test_a_process_that_hangs_is_stopped():
    before = multiprocessing.active_children()
    with pytest.raises(BackendError, match="time limit"):
        list(apart.results_of(partial(time.sleep, 3600), 0.2))
    assert multiprocessing.active_children() == before
    with pytest.raises(BackendError, match="time limit"):
        apart.run_magnet(["--version"], 0)


def test_a_failed_command_or_a_lambda_gives_its_reason(tmp_path):
    with pytest.raises(BackendError, match=r"^no model at"):
        apart.run_magnet(["export", str(tmp_path / "none"), "-o", str(tmp_path)], 120)
    with pytest.raises(BackendError, match="cannot go to a new process"):
        list(apart.results_of(lambda: [1], 120))


def test_a_network_alone_is_warmed_then_recorded_and_each_replay_awaited(monkeypatch):
    calls = []

    def capture(graph, stream, capture_error_mode):
        calls.append("capture")
        return nullcontext()

    cuda = SimpleNamespace(
        device=nullcontext,
        Stream=object,
        stream=nullcontext,
        CUDAGraph=lambda: SimpleNamespace(replay=partial(calls.append, "replay")),
        graph=capture,
        synchronize=partial(calls.append, "wait"),
    )
    monkeypatch.setattr(passes, "torch", SimpleNamespace(cuda=cuda, no_grad=torch.no_grad))
    with passes.replayed(lambda device: partial(calls.append, "pass"), "cuda:0") as replay:
        replay()
    assert calls == ["wait", "pass", "pass", "pass", "capture", "pass", "replay", "wait"]


@pytest.mark.parametrize(("lap", "expected"), [(1, 1500), (2, 1000), (10, 450), (9000, 1)])
def test_a_row_runs_over_for_the_samples_of_a_p99(monkeypatch, lap, expected):
    laps = []
    monkeypatch.setattr(sampling, "time", SimpleNamespace(perf_counter=lambda: sum(laps)))
    assert len(sampling.sample_tail(laps.append, lap, 1500).milliseconds) == expected


def test_the_driver_names_the_card_where_cuda_bindings_cannot(monkeypatch):
    def answer(command, **options):
        return "H100\nH100\n" if "--query-gpu=name" in command else "580.1, 700.00 W\n"

    monkeypatch.setattr(card.subprocess, "check_output", answer)
    assert (card.describe_gpu("cuda:99"), card.describe_driver()) == ("H100", "580.1, 700.00 W")


def test_what_cannot_work_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    only_backends(monkeypatch)
    start = ["bench", "-o", tmp_path]
    assert "--device cpu rehearses" in magnet(*start, "--gpu-figures", status=1)
    assert "--sweep does not go with" in magnet(*start, "--gpu-figures", "--sweep", status=2)
    assert "base, fast" in magnet(*start, "--gpu-figures", "my-bundle", status=2)
    assert "--minutes needs --gpu-figures" in magnet(*start, "--minutes", 1, status=2)
    only_backends(monkeypatch, "torch")
    with pytest.raises(UsageError, match="one name"):
        run.gpu_figures(tmp_path, rivals=[Network("twin", small_rival)] * 2)
    assert not list(tmp_path.iterdir())
