import statistics

import cv2
import numpy as np
import pytest
from helpers import dice, magnet, report, write_set
from PIL import Image
from skimage.morphology import thin
from sklearn import metrics as sklearn

from magnet.io.datasets import open_dataset
from magnet.morphometry import thinning


def test_eval_pools_pixels_and_escapes_names(tmp_path, fast, eye, eye_mask):
    folder = write_set(tmp_path / "set", eye, np.roll(eye_mask, 2, 0), ["a&b", "c"])
    magnet("eval", folder, "-o", tmp_path, "--model", "fast")
    pairs = [sample.load() for sample in open_dataset(folder).samples]
    masks, labels = [fast.segment(rgb).mask for rgb, _ in pairs], [label for _, label in pairs]
    assert report(tmp_path)["split"] == "all"
    assert report(tmp_path)["dice"] == pytest.approx(dice(np.stack(masks), np.stack(labels)))
    assert "a&amp;b.jpg" in (tmp_path / "report.html").read_text()


def test_a_photograph_without_a_label_is_named(tmp_path, eye, eye_mask):
    write_set(tmp_path, eye, eye_mask, ["a", "b"])
    (tmp_path / "labels" / "b.png").unlink()
    assert "b.jpg" in magnet("eval", tmp_path, "-o", tmp_path / "out", status=1)


@pytest.mark.parametrize(
    "form", ["1.png", "L.ppm", "P.gif", "RGB.tif", "RGBA.png", "01.png", "L.jpg"]
)
def test_labels_read_alike(tmp_path, eye, eye_mask, form):
    write_set(tmp_path, eye, eye_mask, ["a"])
    (tmp_path / "labels" / "a.png").unlink()
    mode, suffix = form.split(".")
    label = Image.fromarray(eye_mask.astype(np.uint8) if mode == "01" else eye_mask)
    (label if mode == "01" else label.convert(mode)).save(
        tmp_path / "labels" / f"a.{suffix}", quality=95
    )
    np.testing.assert_array_equal(open_dataset(tmp_path).samples[0].load()[1], eye_mask)


def test_drive_is_read_in_its_own_layout(tmp_path, eye, eye_mask):
    for part, number in (("training", "21"), ("test", "01")):
        files = {f"images/{number}_{part}.tif": eye, f"1st_manual/{number}_manual1.gif": eye_mask}
        files[f"mask/{number}_{part}_mask.gif"] = eye[..., 0] > 20
        files[f"2nd_manual/{number}_manual2.gif"] = eye_mask
        for name, pixels in files.items():
            (tmp_path / part / name).parent.mkdir(parents=True)
            Image.fromarray(pixels).save(tmp_path / part / name)
    (sample,) = open_dataset(tmp_path).part("test")
    names = sample.image.name, sample.second_label.name, sample.fov_mask.name
    assert names == ("01_test.tif", "01_manual2.gif", "01_test_mask.gif")
    np.testing.assert_array_equal(sample.load()[1], eye_mask)


def test_the_metrics_are_scikit_learns(tmp_path, fast, eye, eye_mask):
    drawn = np.roll(eye_mask, 2, 0)
    drawn[:9, :40] = True  # outside the field of view
    folder = write_set(tmp_path / "set", eye, drawn, "abc")
    magnet("eval", folder, "-o", tmp_path, "--model", "fast")
    pairs = [sample.load() for sample in open_dataset(folder).samples]
    results, labels = [fast.segment(rgb) for rgb, _ in pairs], np.stack([y for _, y in pairs])
    masks, scores, fovs = (
        np.stack([getattr(r, name) for r in results]) for name in ("mask", "probability", "fov")
    )
    for region, where in (("whole_frame", fovs | True), ("inside_fov", fovs)):
        found, truth, mask = report(tmp_path)[region], labels[where], masks[where]
        (clear, false), (missed, hit) = sklearn.confusion_matrix(truth, mask)
        expected = {
            "auc": sklearn.roc_auc_score(truth, scores[where]),
            "sensitivity": hit / (hit + missed),
            "specificity": clear / (clear + false),
            "precision": sklearn.precision_score(truth, mask),
            "accuracy": sklearn.accuracy_score(truth, mask),
            "dice": sklearn.f1_score(truth, mask),
        }
        assert {name: found[name] for name in expected} == pytest.approx(expected, abs=2e-5)
        assert all(low <= found[name] <= high for name, (low, high) in found["ci95"].items())
    lines = [thin(part[0]) for part in (masks, labels)]
    shares = labels[0][lines[0]].mean(), masks[0][lines[1]].mean()
    first = report(tmp_path)["images"][0]["whole_frame"]
    assert first["centreline_dice"] == pytest.approx(statistics.harmonic_mean(shares))


@pytest.mark.parametrize("seed", range(20))
def test_thinning_is_scikit_images(seed):
    rng = np.random.default_rng(seed)
    mask = cv2.blur(rng.random(rng.integers(2, 90, 2)), (1 + seed % 9,) * 2) > 0.48
    np.testing.assert_array_equal(thinning.thin(mask), np.nonzero(thin(mask)))


def test_the_second_observer_scores_as_published(data, tmp_path):
    magnet("eval", data / "CHASE_DB1", "-o", tmp_path, "--model", "fast")
    observer = report(tmp_path)["second_observer"]["whole_frame"]
    assert (round(observer["dice"], 3), observer["auc"]) == (0.797, None)
