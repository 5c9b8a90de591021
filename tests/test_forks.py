"""A forked worker never hangs, whatever its parent did."""

import multiprocessing
import os

import pytest
from helpers import RUNTIMES, magnet, python_without

from magnet import BackendError, Segmenter

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")

WORKERS = """
import multiprocessing
from magnet import SAMPLE, Segmenter

def make():
    return Segmenter("fast", backend=BACKEND, device="cpu", threads=2, diameter=256)

def vessels(segmenter):
    with segmenter:
        return int(segmenter.segment(SAMPLE).mask.sum())

def own(_):
    return vessels(make())

def inherited(_):
    return vessels(parents)

def in_a_worker(*jobs):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return [pool.apply_async(job, [0]).get(timeout=60) for job in jobs]

parents = make()
parents.segment(SAMPLE)
counts = in_a_worker(own, inherited, own)
counts.append(vessels(parents))
counts += in_a_worker(own, own)
print(len(counts), len(set(counts)))
"""


@pytest.mark.parametrize("backend", [*RUNTIMES, "torch"])
def test_a_forked_worker_gets_the_parents_mask(backend):
    done = python_without([], WORKERS.replace("BACKEND", repr(backend)), timeout=300)
    assert done.stdout == "6 1\n", done.stderr


def open_on_the_gpu(bundle):
    Segmenter(bundle, device="cuda")


def test_cuda_names_spawn_at_once(gpu_double, tmp_path):
    magnet("export", "fast", "-o", tmp_path, "--tensorrt", "--precision", "fp16")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        opening = pool.apply_async(open_on_the_gpu, [tmp_path])
        with pytest.raises(BackendError, match="spawn"):
            opening.get(timeout=60)
