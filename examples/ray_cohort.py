"""Segments a folder on a Ray cluster, with one `Segmenter` in each actor. It needs ray[data].

python examples/ray_cohort.py PHOTOGRAPHS OUT

Both folders must be at the same path on every node. RAY_ADDRESS names a running cluster.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"  # or Ray reports to its makers

import cv2
import ray

from magnet import InputError, Segmenter


class Vessels:
    def __init__(self, source: Path, out: Path) -> None:
        self.source, self.out = source, out
        self.segmenter = Segmenter("fast", threads=1)

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        name = str(row["item"])
        try:
            result = self.segmenter.segment(self.source / name)
        except InputError as error:
            return {"input": name, "status": "failed", "reason": str(error)}
        mask = self.out / f"{name}.mask.png"
        mask.parent.mkdir(parents=True, exist_ok=True)
        mask.write_bytes(cv2.imencode(".png", result.mask.astype("uint8") * 255)[1].tobytes())
        status = "flagged" if result.flags else "ok"
        return {"input": name, "status": status, "reason": result.reason or ""}


def segment_cohort(source: Path, out: Path, actors: int = 2) -> list[dict[str, Any]]:
    names = [str(path.relative_to(source)) for path in source.rglob("[!.]*") if path.is_file()]
    rows = ray.data.from_items(names).map(
        Vessels,
        fn_constructor_args=(source.resolve(), out.resolve()),
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=actors),
        num_cpus=1,
    )
    return list(rows.take_all())


if __name__ == "__main__":
    for record in segment_cohort(*map(Path, sys.argv[1:3])):
        print(json.dumps(record))
