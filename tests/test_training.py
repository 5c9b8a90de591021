import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
import torch
from helpers import dice, magnet, write_set

from magnet import Segmenter
from magnet.io.datasets import open_dataset
from magnet.model.finding import find_model
from magnet.model.spec import Preprocessing
from magnet.network.frame.enhance import Enhance
from magnet.network.weights import load_network, read_tensors
from magnet.runtime.preprocess import prepare
from magnet.training import loop
from magnet.training.options import Options
from magnet.training.patches import PatchSampler
from magnet.training.planning import make_plan
from magnet.training.processes import Team
from magnet.training.recipes import RECIPES
from magnet.training.sampling import Batch, CropSampler, load_square, make_view
from magnet.training.splitting import split_by_subject
from magnet.training.validation import Validator

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def labelled(tmp_path_factory, eye, eye_mask):
    """Model-labelled: enough to show that the loop learns what it is given."""
    return write_set(tmp_path_factory.mktemp("set"), eye, eye_mask, ["Ann_L", "Ann_R", "Bob_L"])


def test_a_short_run_learns_and_can_be_used(labelled, tmp_path, eye, eye_mask):
    output = magnet(
        "train", labelled, "-o", tmp_path, "--recipe", "fast", "--steps", 120, "--batch", 2
    )
    assert "100%" in output
    with Segmenter(tmp_path) as segmenter:
        assert dice(segmenter.segment(eye).mask, eye_mask) > 0.6
    assert f"threshold {segmenter.spec.threshold}" in output
    assert "validation Dice" in "".join(
        ElementTree.parse(tmp_path / "curves.svg").getroot().itertext()
    )
    assert b"Ann_L" not in (tmp_path / "model.safetensors").read_bytes()
    assert "already holds a run" in magnet("train", labelled, "-o", tmp_path, status=2)


def test_fine_tuning_keeps_the_architecture_and_what_was_learnt(labelled, tmp_path):
    output = magnet("train", labelled, "-o", tmp_path, "--from", "fast", "--minutes", 0.02)
    spec = read_tensors(tmp_path / "model.safetensors")[1]
    assert spec.network.stem_stride == 4 and "before fine-tuning, 0.9" in output
    assert spec.training.progress.validation_dice > 0.85


def test_an_interrupted_run_resumes(labelled, tmp_path, monkeypatch):
    def interrupt(progress):
        if progress.steps == 3:
            raise KeyboardInterrupt

    options = Options("fast", steps=5, diameter=256)
    with pytest.raises(KeyboardInterrupt):
        loop.train([labelled], tmp_path, options, checkpoint_seconds=0, on_step=interrupt)
    assert "same arguments" in magnet("train", labelled, "-o", tmp_path, "--resume", status=2)
    seen, before = [], RECIPES["fast"]
    # A later release may have other defaults.
    monkeypatch.setitem(RECIPES, "fast", replace(before, batch=1, learning_rate=1.0))
    record = loop.train(
        [labelled], tmp_path, options, resume=True, on_step=lambda p: seen.append(p.steps)
    ).training
    assert seen == [4, 5]
    assert (record.batch, record.learning_rate) == (before.batch, before.learning_rate)


@pytest.mark.parametrize("seed", range(4))
def test_both_eyes_of_a_subject_stay_on_one_side(labelled, seed):
    sides = split_by_subject([open_dataset(labelled)], seed)
    assert {tuple(sample.image.stem for sample in side) for side in sides} == {
        ("Ann_L", "Ann_R"),
        ("Bob_L",),
    }


def test_training_never_sees_a_test_photograph(data):
    datasets = [open_dataset(data / name) for name in ("CHASE_DB1", "HRF", "FIVES")]
    training, validation = split_by_subject(datasets, 0)
    assert (len(training), len(validation)) == (49, 6)
    assert "test" not in {sample.split for sample in training + validation}


TINY = Options("fast", steps=2, batch=2, diameter=192)


def test_a_second_run_into_one_folder_is_refused(labelled, tmp_path):
    refusals = []

    def start_another(progress):
        for more in ([], ["--resume"]):
            refusals.append(magnet("train", labelled, "-o", tmp_path, *more, status=1))

    loop.train([labelled], tmp_path, replace(TINY, steps=1), on_step=start_another)
    assert ["another run" in output for output in refusals] == [True, True]


def test_a_users_curves_and_a_finished_model_are_left_alone(labelled, tmp_path):
    (tmp_path / "curves.svg").write_text("mine")
    assert "curves.svg" in magnet("train", labelled, "-o", tmp_path, status=2)
    spec = loop.train([labelled], tmp_path / "run", TINY)
    written = (tmp_path / "run" / "model.safetensors").stat().st_ino
    assert loop.train([labelled], tmp_path / "run", TINY, resume=True).threshold == spec.threshold
    assert (tmp_path / "run" / "model.safetensors").stat().st_ino == written
    checkpoint = tmp_path / "run" / "checkpoint.safetensors"
    assert "training checkpoint" in magnet("export", checkpoint, "-o", tmp_path / "out", status=1)
    checkpoint.write_bytes(checkpoint.read_bytes()[:-4000] + bytes(4000))
    assert "damaged" in magnet("train", labelled, "-o", tmp_path / "run", "--resume", status=1)


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_data_that_teaches_nothing_is_refused(tmp_path, eye, eye_mask, recipe):
    for words, photograph, label in (
        ("labels are empty", eye, eye_mask & False),
        ("labels are empty", eye, eye_mask | True),
        ("is 8x8", eye[300:308, 300:308], np.eye(8, dtype=bool) & (np.arange(8) > 0)),
    ):
        labelled = write_set(tmp_path / "set", photograph, label, "abc")
        output = magnet("train", labelled, "-o", tmp_path / "run", "--recipe", recipe, status=1)
        assert words in output and not (tmp_path / "run").exists()


def test_one_empty_label_is_named_and_a_useless_model_is_not_offered(tmp_path, eye, eye_mask):
    labelled = write_set(tmp_path / "set" / "train", eye, eye_mask, "ab").parent
    write_set(labelled / "train", eye, eye_mask & False, "c")
    write_set(labelled / "val", eye, eye_mask, "d")
    options = ["--recipe", "fast", "--steps", 1, "--diameter", 192]
    output = magnet("train", labelled, "-o", tmp_path / "run", *options)
    assert "1 of 3 training labels are empty" in output and "c.png" in output
    assert "finds few vessels" in output and "magnet export" not in output


def test_a_fine_tune_that_gets_worse_keeps_its_start(labelled, tmp_path, fast):
    options = ["--from", "fast", "--steps", 8, "--batch", 1, "--learning-rate", 1]
    assert "keeps the weights of fast" in magnet("train", labelled, "-o", tmp_path, *options)
    tensors, spec = read_tensors(tmp_path / "model.safetensors")
    torch.testing.assert_close(tensors, read_tensors(find_model("fast").weights)[0], rtol=0, atol=0)
    assert spec.threshold == fast.spec.threshold


@pytest.mark.parametrize(("others", "least"), [(1, 0.4), (4, 0.42)])
def test_one_photograph_cannot_pull_the_threshold_far(tmp_path, eye, eye_mask, others, least):
    too_wide = cv2.dilate(eye_mask.view(np.uint8), np.ones((3, 3))) > 0
    write_set(tmp_path, eye, too_wide, "a")
    write_set(tmp_path, eye, eye_mask, "bcde"[:others])
    network, spec = load_network(find_model("fast").weights)
    held_out, *training = open_dataset(tmp_path).samples
    validator = Validator({held_out: 1}, training, spec)
    assert least <= validator.best_threshold(network)[0] < 0.5


def test_a_seed_decides_the_weights(labelled, tmp_path):
    heads = []
    for number, seed in enumerate((1, 1, 2)):
        loop.train([labelled], tmp_path / str(number), replace(TINY, seed=seed), device="cpu")
        heads.append(read_tensors(tmp_path / str(number) / "model.safetensors")[0]["head.weight"])
    assert torch.equal(heads[0], heads[1]) and not torch.equal(heads[0], heads[2])


def test_mixed_precision_skips_steps_that_are_not_finite(labelled, tmp_path, monkeypatch):
    draw, factors = CropSampler.batch, iter([1, torch.nan, 1, 1])
    monkeypatch.setattr(
        CropSampler, "batch", lambda s: Batch(draw(s)[0] * next(factors), draw(s)[1])
    )
    spec = loop.train([labelled], tmp_path, replace(TINY, precision="bf16", batch=1))
    assert (spec.training.precision, spec.training.progress.skipped) == ("bf16", 1)
    tensors, _ = read_tensors(tmp_path / "checkpoint.safetensors")
    assert all(tensor.isfinite().all() for tensor in tensors.values())


def test_two_processes_share_one_run(labelled, tmp_path):
    launch = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--nnodes", "1"]
    launch += [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    options = ["--recipe", "fast", "--minutes", "0.02", "--diameter", "192", "--device", "cpu"]
    command = [sys.executable, *launch, "-m", "magnet", "train", labelled, "-o", tmp_path, *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and done.stdout.count("next:") == 1, done.stderr
    spec = read_tensors(tmp_path / "model.safetensors")[1]
    assert spec.training.batch == 2 * RECIPES["fast"].batch


def test_crops_line_up_with_their_labels(tmp_path, eye):
    drawn = np.indices(eye.shape[:2]).sum(0) // 23 % 2 > np.indices(eye.shape[:2])[0] // 90 % 2
    striped = np.where(drawn[..., None], eye // 3, eye)
    samples = dict.fromkeys(open_dataset(write_set(tmp_path, striped, drawn, "ab")).samples, 1)
    sampler = CropSampler(samples, RECIPES["base"], Preprocessing(320), CPU, [0])
    for _ in range(6):
        images, labels = sampler.batch()
        lit, labels = images > 0, torch.nn.functional.avg_pool2d(labels, 2)
        assert np.corrcoef(images[lit], labels[lit])[0, 1] < -0.6


@pytest.mark.parametrize(("shares", "expected"), [((), 2 / 3), ((1, 4), 1 / 5)])
def test_each_set_gets_its_share_of_the_crops(tmp_path, eye, shares, expected):
    """Only the first set, which has two training photographs against one, has any vessel."""
    small = eye[::4, ::4]
    stripes = np.indices(small.shape[:2]).sum(0) % 7 == 1
    datasets = [
        open_dataset(write_set(tmp_path / names, small, stripes & drawn, names))
        for names, drawn in (("abc", True), ("de", False))
    ]
    plan = make_plan("run", datasets, Options(shares=shares, diameter=96), None, Team(CPU))
    assert [*plan.validation.values()] == pytest.approx([0.4, 1.6] if shares else [1, 1])
    recipe = replace(plan.recipe, crop=48, batch=100)
    sampler = CropSampler(plan.training, recipe, plan.spec.preprocessing, CPU, [0])
    torch.manual_seed(0)
    drawn = torch.cat([sampler.batch()[1].amax((1, 2, 3)) > 0 for _ in range(20)])
    assert drawn.float().mean() == pytest.approx(expected, abs=0.07)


def test_shares_that_cannot_be_met_are_refused(labelled, tmp_path):
    for words, message in (
        (["--share", 1, "--share", 2], "one --share for each"),
        (["--share", "inf"], "above 0"),
        (["--share", 1, "--recipe", "paper"], "drop --share"),
        ([labelled / "images" / ".."], "named twice"),
    ):
        assert message in magnet("train", labelled, *words, "-o", tmp_path, status=2)


def test_an_untouched_view_is_what_the_runtime_sees(labelled, eye):
    steps = Preprocessing(320)
    square, _ = load_square(open_dataset(labelled).samples[0], 320, 320)
    view, seen = make_view(square, np.eye(2), 320, Enhance(steps), None), prepare(eye, steps).image
    within = np.s_[60:260, 60:260]  # the two draw the field's rim a pixel apart
    assert np.corrcoef(view[within].flatten(), seen[within].flatten())[0, 1] > 0.99


def test_sampling_reads_no_value_on_the_host(labelled):
    """Meta tensors have none to give, so on a GPU nothing would wait for one."""
    samples, meta = {open_dataset(labelled).samples[0]: 1}, torch.device("meta")
    sampler = CropSampler(samples, RECIPES["fast"], Preprocessing(192), meta, [0])
    images, labels = sampler.batch()
    assert (images.device, labels.device) == (meta, meta)


@pytest.mark.parametrize(
    ("name", "count", "batch", "diameter"), [("CHASE_DB1", 20, 128, 920), ("STARE", 10, 64, 650)]
)
def test_the_papers_recipe(data, name, count, batch, diameter):
    team = Team(CPU)
    plan = make_plan("run", [open_dataset(data / name)], Options("paper"), None, team)
    assert (len(plan.training), plan.recipe.batch, plan.spec.threshold) == (count, batch, 0.48)
    assert plan.record.budget.steps * batch == 100 * 104_800
    assert plan.spec.preprocessing.diameter == pytest.approx(diameter, rel=0.01)
    common = [*plan.training][:1], plan.recipe, plan.spec.preprocessing, team.device, 0
    straight, resumed = PatchSampler(*common, 0, batch), PatchSampler(*common, batch, batch)
    assert straight.batch()[0].shape == (batch, 1, 48, 48)
    assert torch.equal(straight.batch()[0], resumed.batch()[0])


def test_the_papers_run_ends_with_the_statistics_of_its_last_weights(labelled, tmp_path):
    spec = loop.train([labelled], tmp_path, Options("paper", "unet", steps=2, batch=32))
    network = load_network(tmp_path / "model.safetensors")[0]
    samples = open_dataset(labelled).samples
    patches = PatchSampler(samples, RECIPES["paper"], spec.preprocessing, CPU, 1, 0, 1).batch()[0]
    convolution, norm, _ = network.encoder[0][0]
    found = convolution(patches).var((0, 2, 3))
    torch.testing.assert_close(norm.running_var, found, rtol=0.5, atol=0)
