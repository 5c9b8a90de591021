"""Runs any ONNX file on the CPU, for export's checks and for rivals in a benchmark."""

from pathlib import Path

from magnet.errors import BackendError, installed, require
from magnet.runtime.backends import table
from magnet.runtime.backends.protocol import GraphBackend

GRAPH_RUNTIMES = {row.name: row for row in table.ROWS if row.open_graph}


def installed_runtimes() -> list[str]:
    """Those at hand, fastest first."""
    found = [name for name in GRAPH_RUNTIMES if installed(name)]
    if not found:
        require("onnxruntime", "onnxruntime")
    return found


def open_graph(runtime: str, graph: bytes | Path, precision: str, threads: int) -> GraphBackend:
    row = GRAPH_RUNTIMES[runtime]
    if not (row.open_graph and row.offers(precision)):
        raise BackendError(f"{runtime} does not compute in {precision} on a CPU")
    return row.open_graph(graph, precision, threads)
