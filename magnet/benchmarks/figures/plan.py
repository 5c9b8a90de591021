"""Which rows this machine can give, the most important first."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from magnet.benchmarks.figures.networks import Network, load_shipped
from magnet.errors import BackendError
from magnet.runtime.backends import table

_TORCH = "torch"
_LIGHT = "fast"  # whose tail and network alone are the headline
_PAPERS = "base"  # which is set against the paper's way of running it
BASELINE = f"{_PAPERS} patch baseline"
NETWORK_ALONE = f"{_LIGHT} torch fp16, network alone"


@dataclass(frozen=True)
class Frames:
    """A row from frame to mask."""

    name: str
    model: str
    backend: str
    precision: str
    mode: str = "dense"
    needs_engines: bool = False


@dataclass(frozen=True)
class Plan:
    jobs: list[Frames | Network]
    comparisons: list[tuple[str, str]]  # the names of a row, and of one that it is set against
    unavailable: dict[str, str]  # reasons, by backend


def make_plan(
    models: Sequence[str],
    backend: str,
    device: str,
    diameter: int | None,
    rivals: Sequence[Network],
) -> Plan:
    kind_of_device, _, _ = device.partition(":")
    rows = [row for row in table.ROWS if row.device == kind_of_device]
    unavailable = {row.name: reason for row in rows if (reason := _why_not(row))}
    named = [row for row in rows if backend in ("auto", row.name)]
    usable = [row for row in named if row.name not in unavailable]
    if not usable:
        reasons = [f"{row.name}: {unavailable[row.name]}" for row in named]
        advice = f"backend {backend} gives no figures on {device}; --device cpu rehearses"
        raise BackendError("\n  ".join([advice, *reasons]))

    light_first = sorted(set(models), key=lambda model: model != _LIGHT)
    frames = _frame_rows(light_first, usable)
    # PyTorch leads because it builds no engine, and is what the baseline and the rivals run in.
    lead = next((row for row in usable if row.name == _TORCH), usable[0])
    leading = (lead.name, lead.precisions[0])
    jobs: list[Frames | Network] = [
        job for job in frames if (job.backend, job.precision) == leading
    ]
    comparisons = []
    has_torch = _TORCH not in unavailable
    if has_torch and _PAPERS in models:
        jobs.append(Frames(BASELINE, _PAPERS, _TORCH, "fp32", mode="patch"))
        comparisons += [(job.name, BASELINE) for job in frames if job.model == _PAPERS]
    if has_torch and _LIGHT in models:
        jobs.append(Network(NETWORK_ALONE, partial(load_shipped, _LIGHT, diameter)))
        comparisons += [(NETWORK_ALONE, rival.name) for rival in rivals]
    jobs += rivals
    jobs += [job for job in frames if job not in jobs]
    return Plan(jobs, comparisons, unavailable)


def _frame_rows(models: Sequence[str], usable: Sequence[table.Row]) -> list[Frames]:
    """Each backend's preferred precision comes before any backend's second."""
    runners = [(row, precision) for row in usable for precision in row.precisions]
    runners.sort(key=lambda runner: (runner[0].precisions.index(runner[1]), runner[0].tier))
    return [
        Frames(
            name=f"{model} {row.name} {precision}",
            model=model,
            backend=row.name,
            precision=precision,
            needs_engines=row.tier is table.Tier.ENGINE,
        )
        for row, precision in runners
        for model in models
    ]


def _why_not(row: table.Row) -> str | None:
    try:
        row.probe()
    except Exception as error:  # one broken install must not cost the other backends' rows
        return str(error) or type(error).__name__
    return None
