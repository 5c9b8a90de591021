"""Takes the plan's rows in turn, and writes the report again whenever one has grown."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from magnet.benchmarks.figures import apart, card, report
from magnet.benchmarks.figures.frames import FRAME_SIZE, time_frames
from magnet.benchmarks.figures.networks import Network, time_network
from magnet.benchmarks.figures.plan import Frames, Plan, make_plan
from magnet.benchmarks.figures.records import Figure, FiguresReport, Ratio
from magnet.errors import BackendError, UsageError
from magnet.io.images import StrPath
from magnet.model.artifacts import GPU_PIPELINE
from magnet.model.finding import MANIFEST_FILE, SHIPPED
from magnet.model.spec import MAX_DIAMETER, MIN_DIAMETER
from magnet.reports.saving import check_room_for_report
from magnet.runtime import options
from magnet.runtime.backends.request import gpu_index
from magnet.runtime.machine import describe_machine

_STEP_SHARE = 0.5  # of the time left, so that a step that hangs leaves as much to the rest
_LEAST_STEP_SECONDS = 60  # unless less is left: several steps cut short would give nothing
_NOT_REACHED = "not reached"
_CUT_SHORT = "the run ended during this row"


def gpu_figures(
    folder: StrPath,
    models: Sequence[str] = SHIPPED,
    *,
    rivals: Sequence[Network] = (),
    backend: str = "auto",
    device: str = "auto",
    diameter: int | None = None,
    seconds: float = 15,
    minutes: float = 9,
    on_stage: Callable[[str], None] = lambda stage: None,
    on_moved: Callable[[Path], None] = lambda page: None,
) -> FiguresReport:
    """Measure for at most `minutes`, of which the rows share `seconds` of timing.

    The report is kept up to date in `folder`; `on_moved` is told where another one there went.
    Rows run in new processes, so a script calls this under `if __name__ == "__main__"`.
    """
    clock = _Clock(60 * minutes)
    for model in models:
        options.check_choice("the model for GPU figures", model, SHIPPED)
    options.check_choice("backend", backend, options.BACKENDS)
    options.check_device(device)
    options.check_whole_number("diameter", diameter, MIN_DIAMETER, MAX_DIAMETER)
    check_room_for_report(Path(folder))
    device = "cpu" if device == "cpu" else f"cuda:{gpu_index(device)}"
    plan = make_plan(models, backend, device, diameter, rivals)
    rows = {job.name: Figure(name=job.name, failures=(_NOT_REACHED,)) for job in plan.jobs}
    if len(rows) < len(plan.jobs):
        raise UsageError("two rows have one name; give each rival its own")
    runner = _Runner(device, diameter, seconds / len(rows), clock)
    blank = _blank_report(plan, device)

    def save() -> FiguresReport:
        so_far = replace(
            blank,
            passed=not any(row.failures for row in rows.values()),
            seconds=round(clock.elapsed(), 1),
            rows=list(rows.values()),
            ratios=list(_ratios(plan, rows)),
        )
        if moved := report.write(Path(folder), so_far):
            on_moved(moved)
        return so_far

    latest = save()  # a folder that cannot be written must fail before the work
    for number, job in enumerate(plan.jobs, 1):
        if clock.allowance() <= 0:
            break
        on_stage(f"row {number} of {len(rows)}: {job.name}")
        figure = Figure(name=job.name)
        try:
            for figure in runner.run(job):
                rows[job.name] = _with_failure(figure, _CUT_SHORT)  # true if nothing follows
                save()
        except BackendError as error:
            figure = _with_failure(figure, str(error))
        rows[job.name] = figure
        latest = save()
    return latest


class _Clock:
    def __init__(self, limit_seconds: float) -> None:
        self._limit = limit_seconds
        self._began = time.monotonic()

    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def allowance(self) -> float:
        """The seconds that the next step may take."""
        left = max(self._limit - self.elapsed(), 0)
        return max(_STEP_SHARE * left, min(left, _LEAST_STEP_SECONDS))


@dataclass(frozen=True)
class _Runner:
    device: str
    diameter: int | None
    seconds: float  # of timing, for each row
    clock: _Clock

    def run(self, job: Frames | Network) -> Iterator[Figure]:
        figure = Figure(name=job.name)
        if isinstance(job, Network):
            work = partial(time_network, figure, job, self.device, self.seconds)
            yield from apart.results_of(work, self.clock.allowance())
        elif job.needs_engines:
            with TemporaryDirectory() as bundle:
                figure = self._build_engines(figure, job, bundle)
                yield figure
                # A bundle is written if any engine passed.
                if Path(bundle, MANIFEST_FILE).exists():
                    yield from self._time_frames(figure, job, bundle)
        else:
            yield from self._time_frames(figure, job, job.model)

    def _build_engines(self, figure: Figure, job: Frames, bundle: str) -> Figure:
        arguments = ["export", job.model, "-o", bundle, "--tensorrt"]
        arguments += ["--precision", job.precision, "--device", self.device]
        # An engine for whole frames has the model's own diameter built in.
        if job.precision == GPU_PIPELINE.precision and self.diameter is None:
            arguments += ["--frame-size", FRAME_SIZE]
        began = self.clock.elapsed()
        try:
            apart.run_magnet(arguments, self.clock.allowance())
        except BackendError as error:
            figure = _with_failure(figure, f"building engines: {error}")
        return replace(figure, build_seconds=self.clock.elapsed() - began)

    def _time_frames(self, figure: Figure, job: Frames, source: str) -> Iterator[Figure]:
        settings = {
            "model": source,
            "backend": job.backend,
            "device": self.device,
            "precision": job.precision,
            "mode": job.mode,
            "diameter": self.diameter,
        }
        work = partial(time_frames, figure, job.model, settings, self.seconds)
        return apart.results_of(work, self.clock.allowance())


def _with_failure(figure: Figure, failure: str) -> Figure:
    return replace(figure, failures=(*figure.failures, failure))


def _blank_report(plan: Plan, device: str) -> FiguresReport:
    is_rehearsal = device == "cpu"
    return FiguresReport(
        passed=False,
        rehearsal=is_rehearsal,
        date=datetime.now().astimezone().isoformat(timespec="seconds"),
        device=device,
        gpu=None if is_rehearsal else card.describe_gpu(device),
        driver=None if is_rehearsal else card.describe_driver(),
        triton=card.triton_version(),
        frame=FRAME_SIZE,
        seconds=0,
        machine=describe_machine(),
        rows=[],
        ratios=[],
        unavailable=plan.unavailable,
    )


def _ratios(plan: Plan, rows: dict[str, Figure]) -> Iterator[Ratio]:
    for name, over in plan.comparisons:
        ours, theirs = rows[name].timing, rows[over].timing
        if ours and theirs:
            yield Ratio(name, over, ours.frames_per_second / theirs.frames_per_second)
