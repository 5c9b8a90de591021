"""Cold start and peak memory, which only a new process can show."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from magnet.benchmarks.records import Footprint
from magnet.errors import BackendError
from magnet.model.finding import PACKAGE
from magnet.runtime.segmenter import Segmenter


def footprint(photograph: Path, settings: dict[str, Any]) -> Footprint:
    """From starting Python to the first mask in memory, with `Segmenter(**settings)`."""
    code = (
        "import sys; sys.path[0] = sys.argv[1]; from magnet.benchmarks.footprint import *; probe()"
    )
    job = json.dumps([photograph, settings], default=str)
    started = time.time()
    done = subprocess.run(
        [sys.executable, "-c", code, PACKAGE.parent], input=job, capture_output=True, text=True
    )
    if done.returncode:
        raise BackendError(f"a new process could not segment {photograph}: {done.stderr[-500:]}")
    finished, peak = json.loads(done.stdout.splitlines()[-1])
    return Footprint(cold_start_ms=1000 * (finished - started), peak_memory_mb=peak)


def probe() -> None:
    photograph, settings = json.load(sys.stdin)
    with Segmenter(**settings) as segmenter:
        segmenter.segment(photograph)
        print(json.dumps([time.time(), memory_mb("VmHWM")]))


def memory_mb(kind: str) -> float | None:
    """This process's "VmRSS" or its peak, "VmHWM". getrusage would count the parent's peak too."""
    with suppress(OSError):  # only Linux has it
        for line in Path("/proc/self/status").read_text().splitlines():
            if line.startswith(kind):
                return int(line.split()[1]) * 1024 / 1e6
    return None
