"""Segments a folder on a Ray cluster, with one `Segmenter` in each actor. It needs ray[data].

python examples/ray_cohort.py PHOTOGRAPHS OUT

Both folders must be at the same path on every node. RAY_ADDRESS names a running cluster.
"""

import json
import os
import site
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"  # or Ray reports to its makers
# On any system, "0" keeps a cluster to the loopback address. Ray reads it at import.
os.environ.setdefault(
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER",
    "0" if os.environ.get("RAY_ADDRESS", "") in ("", "local") else "1",
)

import cv2
import ray

from magnet import InputError, Segmenter


@contextmanager
def cluster() -> Iterator[None]:
    """Join the cluster at RAY_ADDRESS, or start one that keeps to this machine.

    A new head node probes the cloud providers' metadata addresses, unless its home folder holds
    a cluster file. So it gets a home of its own, which also takes Ray's token.
    """
    if os.environ.get("RAY_ADDRESS", "") not in ("", "local"):
        with ray.init():
            yield
        return
    with TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        before = dict(os.environ)
        os.environ.update(HOME=home, USERPROFILE=home, PYTHONUSERBASE=site.getuserbase())
        try:
            # With a TPU to describe, Ray would ask a metadata address about that too.
            with ray.init("local", include_dashboard=False, resources={"TPU": 0}):
                yield
        finally:
            os.environ.clear()
            os.environ.update(before)


def save_mask(stem: Path, png: bytes) -> Path:
    """Under the first name that holds nothing else, so that no corrected mask is lost."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        path = Path(f"{stem}.mask.png" if number == 1 else f"{stem}.{number}.mask.png")
        if not os.path.lexists(path):
            path.write_bytes(png)
        if path.is_file() and path.read_bytes() == png:
            break
    return path


class Vessels:
    def __init__(self, source: Path, out: Path) -> None:
        self.source, self.out = source, out
        os.environ.setdefault("MAGNET_CACHE", "")  # or it is kept in the home folder
        self.segmenter = Segmenter("fast", threads=1)

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        name = str(row["item"])
        try:
            result = self.segmenter.segment(self.source / name)
        except InputError as error:
            return {"input": name, "status": "failed", "reason": str(error), "mask": ""}
        png = cv2.imencode(".png", result.mask.astype("uint8") * 255)[1].tobytes()
        mask = save_mask(self.out / name, png)
        status = "flagged" if result.flags else "ok"
        return {"input": name, "status": status, "reason": result.reason or "", "mask": str(mask)}


def segment_cohort(source: Path, out: Path, actors: int = 2) -> list[dict[str, Any]]:
    names = [str(path.relative_to(source)) for path in source.rglob("[!.]*") if path.is_file()]
    with nullcontext() if ray.is_initialized() else cluster():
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
