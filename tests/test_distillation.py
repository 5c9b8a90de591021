from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import dice, magnet, write_set

from magnet import Segmenter
from magnet.io.datasets import open_dataset
from magnet.io.images import read_image, write_image
from magnet.model.finding import find_model
from magnet.model.spec import Preprocessing
from magnet.network.weights import read_tensors, write_tensors
from magnet.training import loop, teaching
from magnet.training.material import gather
from magnet.training.options import Options
from magnet.training.recipes import RECIPES
from magnet.training.sampling import CropSampler
from magnet.training.teaching import Taught, Teacher

TINY = ["--recipe", "fast", "--steps", 2, "--batch", 1, "--diameter", 192]


@pytest.fixture(scope="module")
def teacher():
    opened = Teacher("fast")
    yield opened
    opened.close()


@pytest.fixture(scope="module")
def labelled(tmp_path_factory, eye, eye_mask):
    return write_set(tmp_path_factory.mktemp("set"), eye, eye_mask, "abc")


@pytest.fixture(scope="module")
def camera(tmp_path_factory, eye):
    return write_photographs(tmp_path_factory.mktemp("all") / "camera", eye, ["Ann", "Bob", "Cy"])


def write_photographs(folder, photograph, stems):
    for turns, stem in enumerate(stems):
        write_image(folder / f"{stem}.jpg", np.rot90(photograph, turns))
    return folder


def record_of(run):
    return read_tensors(run / "model.safetensors")[1].training


def material_of(teacher, data, unlabelled, **more):
    options = Options(teacher="fast", unlabelled=unlabelled, **more)
    return gather([open_dataset(folder) for folder in data], options, True, teacher, print)


def taught_in(examples):
    return [example for example in examples if isinstance(example, Taught)]


def test_a_student_learns_with_no_label_at_all(camera, tmp_path, eye, eye_mask):
    budget = ["--recipe", "fast", "--steps", 120, "--batch", 2]
    output = magnet("train", "-o", tmp_path, "--teacher", "fast", "--unlabelled", camera, *budget)
    with Segmenter(tmp_path) as segmenter:
        assert dice(segmenter.segment(eye).mask, eye_mask) > 0.6
    assert "Dice against fast's masks" in output and f"--calib {camera}" in output
    record = record_of(tmp_path)
    assert (record.data, record.teacher, record.unlabelled) == ((), "fast", ("camera",))
    assert vars(record.photographs) == {"training": 0, "validation": 1, "taught": 2}
    assert b"Ann.jpg" not in (tmp_path / "model.safetensors").read_bytes()


def test_an_adaptation_that_agrees_less_with_its_teacher_keeps_its_start(camera, tmp_path):
    options = ["--from", "fast", "--teacher", "base", "--unlabelled", camera]
    too_fast = ["--steps", 8, "--batch", 1, "--learning-rate", 1]
    output = magnet("train", "-o", tmp_path, *options, *too_fast)
    assert "Dice against base's masks fell" in output and "keeps the weights of fast" in output


def test_labels_and_a_teacher_work_together(labelled, camera, tmp_path):
    options = ["--teacher", "fast", "--unlabelled", camera, *TINY]
    assert "validation Dice" in magnet("train", labelled, "-o", tmp_path, *options)
    assert vars(record_of(tmp_path).photographs) == {"training": 2, "validation": 1, "taught": 3}


def test_a_teacher_alone_labels_the_training_photographs(labelled, tmp_path):
    magnet("train", labelled, "-o", tmp_path, "--teacher", "fast", "--share", 2, *TINY)
    assert vars(record_of(tmp_path).photographs) == {"training": 2, "validation": 1, "taught": 2}


def test_a_run_resumes_only_with_its_teacher(camera, tmp_path):
    def interrupt(progress):
        raise KeyboardInterrupt

    options = Options("fast", steps=2, batch=1, diameter=192, teacher="fast", unlabelled=[camera])
    with pytest.raises(KeyboardInterrupt):
        loop.train([], tmp_path, options, checkpoint_seconds=0, on_step=interrupt)
    again = ["train", "-o", tmp_path, "--resume", "--unlabelled", camera, *TINY]
    assert "started with teacher fast" in magnet(*again, "--teacher", "base", status=2)
    magnet(*again, "--teacher", "fast")
    assert record_of(tmp_path).progress.steps == 2


@pytest.mark.parametrize(("shares", "expected"), [((), 1 / 2), ((3, 1), 1 / 4)])
def test_the_teachers_share(teacher, labelled, camera, shares, expected):
    material = material_of(teacher, [labelled], [camera], shares=shares)
    taught = sum(material.training[example] for example in taught_in(material.training))
    assert taught / len(material.training) == pytest.approx(expected)
    assert not taught_in(material.validation)


def test_only_training_photographs_are_taught(teacher, tmp_path, eye, eye_mask):
    for part, stems in (("train", "ab"), ("val", "c"), ("test", "d")):
        write_set(tmp_path / "labelled" / part, eye, eye_mask, stems)
        write_photographs(tmp_path / "plain" / part, eye, stems)
    for name in ("labelled", "plain"):
        material = material_of(teacher, [], [tmp_path / name])
        used = sorted(example.image.name for example in (*material.training, *material.validation))
        assert used == ["a.jpg", "b.jpg"]


def test_a_validation_photograph_does_not_come_back_unlabelled(teacher, labelled):
    material = material_of(teacher, [labelled], [labelled / "images"])
    taught = {example.image for example in taught_in(material.training)}
    assert len(taught) == 2 and taught.isdisjoint(sample.image for sample in material.validation)


def test_a_huge_folder_is_thinned_out(teacher, camera, monkeypatch, capsys):
    monkeypatch.setattr(teaching, "MOST_UNLABELLED", 2)
    material = material_of(teacher, [], [camera])
    assert len(material.training) + len(material.validation) == 2
    assert "of the 3 photographs" in capsys.readouterr().out


def test_the_teacher_sees_each_photograph_once(camera, tmp_path, monkeypatch):
    seen, segment = [], Segmenter.segment
    monkeypatch.setattr(Segmenter, "segment", lambda *both: seen.append(1) or segment(*both))
    magnet("train", "-o", tmp_path, "--teacher", "fast", "--unlabelled", camera, *TINY)
    assert len(seen) == 3


def test_targets_pass_one_half_at_the_teachers_threshold(camera, tmp_path):
    tensors, spec = read_tensors(find_model("fast").weights)
    write_tensors(tmp_path / "eager.safetensors", tensors, replace(spec, threshold=0.2))
    with Segmenter(tmp_path / "eager.safetensors") as segmenter:
        expected = segmenter.segment(read_image(camera / "Ann.jpg")).mask
    _, mask = Taught(camera / "Ann.jpg", Teacher(tmp_path / "eager.safetensors")).load()
    assert dice(mask, expected) > 0.995


def test_taught_crops_are_soft_and_line_up_with_labelled_ones(teacher, labelled):
    sample = open_dataset(labelled).samples[0]
    targets = []
    for example in (sample, Taught(sample.image, teacher)):
        torch.manual_seed(0)
        cpu = torch.device("cpu")
        sampler = CropSampler({example: 1}, RECIPES["fast"], Preprocessing(576), cpu, [0])
        targets.append(sampler.batch().labels.numpy())
    hard, soft = targets
    assert dice(hard > 0.5, soft > 0.5) > 0.93
    assert np.mean((soft > 0.05) & (soft < 0.95)) > np.mean((hard > 0.05) & (hard < 0.95))


def test_what_cannot_be_taught_is_refused(labelled, camera, tmp_path, eye):
    lone = write_photographs(tmp_path / "lone", eye, "a")
    blank = write_photographs(tmp_path / "blank", eye & 0, "ab")
    broken = write_photographs(tmp_path / "broken", eye, "ab")
    (broken / "b.jpg").write_text("no picture")
    write_photographs(tmp_path / "held" / "test", eye, "ab")
    taught = ["--teacher", "fast", "--unlabelled"]
    for words, status, message in (
        ([], 2, "name a labelled set"),
        (["--teacher", "fast"], 2, "name a labelled set"),
        (["--unlabelled", camera], 2, "add --teacher"),
        ([labelled, "--teacher", "fast", "--recipe", "paper"], 2, "drop --teacher"),
        ([labelled, *taught, camera, "--share", 1], 2, "each of the 2 data sets"),
        ([*taught, camera, "--unlabelled", camera], 2, "named twice"),
        ([labelled, "--teacher", tmp_path / "absent"], 1, "no model at"),
        ([*taught, lone], 1, "two or more photographs"),
        ([*taught, blank], 1, "finds no vessel in 2 of 2"),
        ([*taught, broken], 1, "b.jpg"),
        ([*taught, tmp_path / "held"], 1, "no photograph to train on"),
    ):
        assert message in magnet("train", *words, "-o", tmp_path / "run", status=status)
        assert not (tmp_path / "run").exists()
