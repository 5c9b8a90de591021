"""The benchmarks that `magnet bench` does not cover. Run them on an idle Linux machine.

python tools/measure.py --help
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np

from magnet import SAMPLE, Segmenter
from magnet.benchmarks.footprint import memory_mb
from magnet.benchmarks.photographs import pooled_dice
from magnet.benchmarks.timing import Contender, race
from magnet.cohort.folders import segment_files
from magnet.cohort.inputs import find_inputs
from magnet.io.datasets import open_dataset, photographs_in, spread
from magnet.io.images import encode_image, read_image, write_image
from magnet.model.artifacts import PIPELINE_FILE
from magnet.model.finding import find_model

MAGNET = (sys.executable, "-m", "magnet")
folder_argument = click.argument("folder", type=click.Path(exists=True, path_type=Path))


@click.group(chain=True)
@click.option("--model", default="fast")
@click.pass_context
def main(context: click.Context, model: str) -> None:
    """Commands can be chained."""
    context.obj = model, Path(context.with_resource(tempfile.TemporaryDirectory()))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def process(*command: object, **variables: str) -> float:
    words, env = list(map(str, command)), os.environ | variables
    return seconds(lambda: subprocess.run(words, check=True, capture_output=True, env=env))


def drift(values: Sequence[float]) -> str:
    """The second tenth against the last; the first is warm-up."""
    early, late = (float(np.median(np.array_split(values, 10)[n])) for n in (1, -1))
    return f"{early:.1f} to {late:.1f} ({late / early - 1:+.1%})"


@main.command()
@click.pass_obj
def start(setting: tuple[str, Path]) -> None:
    """New processes, with and without the compiled-model cache."""
    model, scratch = setting
    times: dict[str, list[float]] = {}
    for turn in range(3):
        cache = {"MAGNET_CACHE": str(scratch / f"cache{turn}")}
        times.setdefault("import torch", []).append(process(sys.executable, "-c", "import torch"))
        for state in ("first", "cached"):
            jobs = {"segment": ("--sample", "-o", scratch / f"{state}{turn}"), "check": ()}
            for name, options in jobs.items():
                own = {key: f"{path}{name}" for key, path in cache.items()}
                taken = process(*MAGNET, name, *options, "--model", model, **own)
                times.setdefault(f"{name}, {state}", []).append(taken)
    for name, taken_each in times.items():
        click.echo(f"{name}: {statistics.median(taken_each):.2f} s")


@main.command()
@click.pass_obj
def peak(setting: tuple[str, Path]) -> None:
    """Peak memory of `magnet segment` on a 16-megapixel JPEG."""
    model, scratch = setting
    write_image(scratch / "large.jpg", cv2.resize(read_image(SAMPLE), (4000, 4000)))
    code = (
        "from magnet.cli import main; main(standalone_mode=False)\n"
        "from magnet.benchmarks.footprint import memory_mb; print(round(memory_mb('VmHWM')))"
    )
    for extras in ([], ["--overlay", "--probability"]):
        options = ["segment", scratch / "large.jpg", "-o", scratch / "peak", "--model", model]
        output = subprocess.check_output([sys.executable, "-c", code, *map(str, options), *extras])
        click.echo(f"{' '.join(extras) or 'mask'}: {int(output.split()[-1])} MB")


@main.command("folder")
@folder_argument
@click.pass_obj
def whole_folder(setting: tuple[str, Path], folder: Path) -> None:
    """`magnet segment` on FOLDER, all in, against its parts one after another."""
    (model, scratch), codec, inference = setting, 0.0, 0.0
    with Segmenter(model) as segmenter:
        paths = photographs_in(folder, "all")
        segmenter.segment(paths[0])
        for path in paths:
            result = segmenter.segment(path)
            inference += sum(result.milliseconds.values()) - result.milliseconds["decode"]
            start = time.perf_counter()
            encode_image(result.mask, ".png")
            codec += result.milliseconds["decode"] + 1000 * (time.perf_counter() - start)
    click.echo(f"decoding and encoding {codec / 1000:.2f} s, inference {inference / 1000:.2f} s")
    for extra in ([], ["--overlay"], ["--probability"]):
        out = scratch / f"all{extra}"
        taken = process(*MAGNET, "segment", folder, "-o", out, "--model", model, *extra)
        click.echo(f"all in {extra}: {taken:.2f} s, {1000 * taken / max(codec, inference):.2f}x")


@main.command()
@click.option("--count", default=2000)
@click.pass_obj
def cohort(setting: tuple[str, Path], count: int) -> None:
    """Memory over photographs of mixed sizes, and the wait for the first of 100,000 files."""
    (model, scratch), rng, sample = setting, np.random.default_rng(0), read_image(SAMPLE)
    kinds = [scratch / f"{number}.jpg" for number in range(40)]
    for path in kinds:
        side = int(rng.integers(520, 2600))
        cut = int(side * rng.uniform(0, 0.2))
        write_image(path, np.rot90(cv2.resize(sample, (side, side))[cut : side - cut], side % 2))
    with Segmenter(model) as segmenter:
        for total, limit in ((count, count), (100_000, 1)):
            (folder := scratch / str(total)).mkdir()
            for number, path in zip(range(total), cycle(kinds)):
                os.link(path, folder / f"{number}.jpg")
            began, out = time.perf_counter(), scratch / f"out{total}"
            run = segment_files(
                segmenter, find_inputs([folder]), out, overlay=False, probability=False
            )
            with closing(run):
                sizes = [memory_mb("VmRSS") or 0 for _ in islice(run, limit)]
            memory = f", MB {drift(sizes)}" if limit > 1 else ""
            click.echo(f"{limit} of {total} files: {time.perf_counter() - began:.1f} s{memory}")


@main.command()
@click.option("--count", default=20_000)
@click.pass_obj
def stream(setting: tuple[str, Path], count: int) -> None:
    """Memory and latency over one camera's frames, of which every 500th is black."""
    frame, sizes, times = cv2.resize(read_image(SAMPLE), (1000, 1000)), [], []
    with Segmenter(setting[0]) as segmenter:
        first = segmenter.segment(frame).mask
        for number in range(count):
            if not number % 500:
                segmenter.segment(0 * frame)
            result = segmenter.segment(frame)
            if not np.array_equal(result.mask, first):
                raise click.ClickException(f"frame {number} has another mask")
            times.append(sum(result.milliseconds.values()))
            sizes.append(memory_mb("VmRSS") or 0)
    click.echo(f"MB {drift(sizes)}; ms {drift(times)}")


@main.command()
@click.option("--count", default=8)
@folder_argument
@click.pass_obj
def pipeline(setting: tuple[str, Path], count: int, folder: Path) -> None:
    """pipeline.onnx in each stock runtime against `Segmenter`, on the labelled set FOLDER."""
    from magnet.runtime.backends.onnxruntime.api import ort
    from magnet.runtime.backends.openvino.cpu import ov

    bundle = find_model(setting[0]).bundle
    assert bundle is not None
    session = ort.InferenceSession(bundle / PIPELINE_FILE)
    compiled = ov.Core().compile_model(
        bundle / PIPELINE_FILE, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    runs: dict[str, Callable[[np.ndarray], Any]] = {
        "openvino": compiled,
        "onnxruntime": lambda frame: session.run(None, {"frame": frame}),
    }
    frames, labels = zip(
        *(s.load() for s in spread(open_dataset(folder).samples, count)), strict=True
    )
    for name, run in runs.items():
        with Segmenter(setting[0], backend=name, device="cpu") as segmenter:
            graph, host = (
                [run(f)[0] > 0 for f in frames],
                [segmenter.segment(f).mask for f in frames],
            )
            laps = race(
                [Contender("graph", run), Contender("host", segmenter.segment)], frames[:1], 1.5
            )
        slow, quick = (lap.timing().latency.p50_ms for lap in laps.values())
        change = pooled_dice(graph, list(labels)) - pooled_dice(host, list(labels))
        click.echo(
            f"{folder.name} {name}: Dice {pooled_dice(graph, host):.4f}, on labels {change:+.4f}; "
            f"{slow:.0f} ms against {quick:.0f}, {slow / quick:.2f}x"
        )


if __name__ == "__main__":
    main()
