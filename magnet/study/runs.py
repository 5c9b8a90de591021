"""Trains and scores each network of the study. Whatever is finished is not done again."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from magnet.benchmarks.accuracy import evaluate
from magnet.errors import UsageError
from magnet.io.datasets import Dataset, open_dataset
from magnet.io.images import write_image
from magnet.model.finding import CHECKPOINT_FILE, WEIGHTS_FILE
from magnet.model.spec import VARIANTS
from magnet.network.devices import torch_device
from magnet.network.weights import load_network
from magnet.runtime.options import check_choice, check_device
from magnet.runtime.segmenter import Segmenter
from magnet.study.records import RunScores, SetScores
from magnet.training.loop import train
from magnet.training.options import Options
from magnet.training.recipes import PAPER_EPOCHS, PAPER_PATCHES, RECIPES

MAIN = "magnet"
CPU_PATCHES = 50_000


@dataclass(frozen=True)
class Run:
    folder: Path
    data: Path
    dataset: Dataset
    variant: str
    seed: int

    @property
    def mask_file(self) -> Path:
        """Its mask of the set's first test photograph."""
        return self.folder / "example.png"

    def scores(self) -> RunScores | None:
        return RunScores.read(self.folder)


class Study:
    def __init__(
        self,
        data: Sequence[Path],
        folder: Path,
        *,
        patches: int | None = None,
        seeds: int = 3,
        variants: Sequence[str] = (),
        mode: str = "dense",
        device: str = "auto",
    ) -> None:
        check_device(device)
        for variant in variants:
            check_choice("variant", variant, list(VARIANTS))
        self.datasets = [open_dataset(path) for path in data]
        if len({dataset.name for dataset in self.datasets}) < len(data):
            raise UsageError("two of the data sets have one name")
        for dataset in self.datasets:
            dataset.part("test")  # raises before any training, where there is none
        on_gpu = torch_device(device).type == "cuda"
        self.patches = patches or (PAPER_EPOCHS * PAPER_PATCHES if on_gpu else CPU_PATCHES)
        self.folder = folder
        self.mode = mode
        self._device = device
        self.runs = [
            Run(folder / "runs" / dataset.name / f"{variant}-{seed}", path, dataset, variant, seed)
            for variant in variants or VARIANTS
            for seed in range(seeds if variant == MAIN else 1)
            for path, dataset in zip(data, self.datasets, strict=True)
        ]
        for scored in filter(None, map(Run.scores, self.runs)):
            if scored.patches != self.patches or scored.mode != mode:
                raise UsageError(
                    f"{folder} holds a study of {scored.patches} patches in {scored.mode} "
                    "mode; go on with the same arguments, or choose another folder"
                )

    def finish(self, run: Run, on_progress: Callable[[float], object]) -> bool:
        """Returns whether there was anything left to do."""
        earlier = run.scores()
        tests = dict(earlier.tests) if earlier else {}
        untested = [dataset for dataset in self.datasets if dataset.name not in tests]
        if not untested:
            return False
        if not (run.folder / WEIGHTS_FILE).exists():
            self._train(run, on_progress)
        with Segmenter(run.folder, device=self._device, precision="fp32", mode=self.mode) as model:
            write_image(run.mask_file, model.segment(run.dataset.part("test")[0].image).mask)
            for dataset in untested:
                report = evaluate(model, dataset.part("test"), dataset.name, "test")
                tests[dataset.name] = SetScores(report.pooled.whole_frame, report.roc)
        network, spec = load_network(run.folder / WEIGHTS_FILE)
        parameters = sum(parameter.numel() for parameter in network.parameters())
        RunScores(tests, self.patches, self.mode, parameters, spec.training).write(run.folder)
        return True

    def _train(self, run: Run, on_progress: Callable[[float], object]) -> None:
        paper = RECIPES["paper"]
        batch = paper.sampling.batch_for(paper.batch, [run.dataset.name], on_gpu=False, processes=1)
        train(
            [run.data],
            run.folder,
            Options("paper", run.variant, steps=math.ceil(self.patches / batch), seed=run.seed),
            resume=(run.folder / CHECKPOINT_FILE).exists(),
            device=self._device,
            on_step=lambda progress: on_progress(progress.done),
        )
