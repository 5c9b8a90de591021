"""Trains and scores each network of the study. Whatever is finished is not done again."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from magnet.benchmarks.accuracy import evaluate
from magnet.errors import UsageError
from magnet.files import write_whole
from magnet.io.datasets import Dataset, open_dataset
from magnet.io.images import write_image
from magnet.io.records import to_json
from magnet.model.finding import CHECKPOINT_FILE, WEIGHTS_FILE
from magnet.model.spec import VARIANTS
from magnet.network.devices import torch_device
from magnet.network.weights import load_network
from magnet.runtime.options import check_choice, check_device
from magnet.runtime.segmenter import Segmenter
from magnet.training.loop import train
from magnet.training.options import Options
from magnet.training.recipes import PAPER_EPOCHS, PAPER_PATCHES, RECIPES

MAIN = "magnet"
CPU_PATCHES = 50_000
_SCORES_FILE = "scores.json"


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

    def scores(self) -> dict[str, Any] | None:
        path = self.folder / _SCORES_FILE
        return dict(json.loads(path.read_bytes())) if path.exists() else None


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
        full = torch_device(device).type == "cuda"
        self.patches = patches or (PAPER_EPOCHS * PAPER_PATCHES if full else CPU_PATCHES)
        self.folder, self.mode, self._device = folder, mode, device
        self.runs = [
            Run(folder / "runs" / dataset.name / f"{variant}-{seed}", path, dataset, variant, seed)
            for variant in variants or VARIANTS
            for seed in range(seeds if variant == MAIN else 1)
            for path, dataset in zip(data, self.datasets, strict=True)
        ]
        terms = {"patches": self.patches, "mode": mode}
        for scored in filter(None, map(Run.scores, self.runs)):
            if not scored.items() >= terms.items():
                raise UsageError(
                    f"{folder} holds a study of {scored['patches']} patches in {scored['mode']} "
                    "mode; go on with the same arguments, or choose another folder"
                )

    def finish(self, run: Run, on_progress: Callable[[float], object]) -> bool:
        """Returns whether there was anything left to do."""
        known = run.scores() or {"tests": {}}
        if not (wanted := [d for d in self.datasets if d.name not in known["tests"]]):
            return False
        if not (run.folder / WEIGHTS_FILE).exists():
            paper = RECIPES["paper"]
            batch = paper.sampling.batch_for(paper.batch, [run.dataset.name], False, 1)
            steps = math.ceil(self.patches / batch)
            train(
                [run.data],
                run.folder,
                Options("paper", run.variant, steps=steps, seed=run.seed),
                resume=(run.folder / CHECKPOINT_FILE).exists(),
                device=self._device,
                on_step=lambda progress: on_progress(progress.done),
            )
        network, spec = load_network(run.folder / WEIGHTS_FILE)
        with Segmenter(run.folder, device=self._device, precision="fp32", mode=self.mode) as model:
            write_image(run.mask_file, model.segment(run.dataset.part("test")[0].image).mask)
            for dataset in wanted:
                scored = evaluate(model, dataset.part("test"))
                known["tests"][dataset.name] = scored["whole_frame"] | {"roc": scored["roc"]}
        record = known | {
            "patches": self.patches,
            "mode": self.mode,
            "parameters": sum(parameter.numel() for parameter in network.parameters()),
            "training": to_json(spec.training),
        }
        write_whole(run.folder / _SCORES_FILE, f"{json.dumps(record)}\n".encode())
        return True
