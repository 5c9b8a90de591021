"""The package's design, as rules."""

import ast
import re
from dataclasses import replace

import click
import pytest
from helpers import dice, python_without

from magnet import Segmenter
from magnet.benchmarks.latency import bench
from magnet.cli import main
from magnet.model.finding import PACKAGE
from magnet.runtime import options
from magnet.runtime.backends import table
from magnet.runtime.backends.survey import survey

# Each part may import only from itself and from the lines above its own.
LAYERS = [
    {"errors", "files", "version"},
    {"io"},
    {"model", "morphometry", "reports"},
    {"network"},
    {"runtime"},
    {"cohort", "training", "export", "benchmarks"},
    {"study"},
    {"commands"},
    {"cli"},
    {"__init__", "__main__"},
]


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield node.module
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_one_way():
    depth = {part: index for index, parts in enumerate(LAYERS) for part in parts}
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).with_suffix("").parts[0]
        for module in imports_of(path):
            if module.startswith("magnet."):
                other = module.split(".")[1]
                assert other == part or depth[other] < depth[part], (path, module)


def test_only_its_own_backend_brings_torch_into_the_runtime():
    parts = ("io", "model", "runtime", "cohort")
    paths = [path for part in parts for path in (PACKAGE / part).rglob("*.py")]
    uses_torch = re.compile(r"torch|magnet\.network").match
    users = {path.parent.name for path in paths if any(map(uses_torch, imports_of(path)))}
    assert users == {"pytorch"}


def test_the_backends_table_loads_no_runtime():
    runtimes = ["torch", "onnx", "openvino", "onnxruntime", "tensorrt", "tensorrt_rtx", "cuda"]
    assert python_without(runtimes, "import magnet.cli").returncode == 0


def test_a_new_backend_is_one_row(monkeypatch, eye, eye_mask):
    def open_model(source, request):
        loaded = table.ROWS[0].open(source, request)
        loaded.backend.name = "npu"
        return loaded

    row = replace(table.ROWS[0], name="npu", tier=table.Tier.ENGINE, open=open_model)
    monkeypatch.setattr(table, "ROWS", (*table.ROWS, row))
    monkeypatch.setattr(options, "BACKENDS", ("auto", *table.names()))
    monkeypatch.setattr("magnet.benchmarks.latency.footprint", lambda *job: None)
    result = Segmenter("fast").segment(eye)
    assert result.backend == "npu" and dice(result.mask, eye_mask) == 1
    assert survey()["npu"] == "usable"
    measured = bench(["fast"], seconds=0.01, backend="npu", mode="dense", diameter=192)
    assert {"npu int8", "npu fp32"} <= {row.name for row in measured.record.rows}


@pytest.mark.parametrize("name", main.commands)
def test_every_option_says_what_it_does_and_takes(name):
    for option in main.commands[name].params:
        if isinstance(option, click.Option):
            assert len(option.help.partition("[default")[0].split()) >= 4, option.name
            shows_its_values = isinstance(option.type, click.Choice | click.Path)
            assert option.is_flag or shows_its_values or option.metavar, option.name
