import importlib.util
import json
import os
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from skimage import data as pictures

from magnet.cli import main
from magnet.files import sealed, sha256
from magnet.io.images import write_image


def needs(module):
    return pytest.mark.skipif(not importlib.util.find_spec(module), reason=f"{module} is absent")


RUNTIMES = [pytest.param(name, marks=needs(name)) for name in ("openvino", "onnxruntime")]


def dice(first, second):
    return 2 * np.sum(first & second) / (np.sum(first) + np.sum(second))


def magnet(*arguments, status=0):
    result = CliRunner().invoke(main, [str(item) for item in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def python_without(modules, code, **options):
    """Run code in a new process in which `modules` seem not to be installed."""
    prelude = f"import sys; sys.modules.update(dict.fromkeys({modules!r}))\n"
    command = [sys.executable, "-c", prelude + code]
    return subprocess.run(command, capture_output=True, text=True, **options)


def from_git(*arguments):
    """What a git command prints about an earlier release."""
    done = subprocess.run(
        ["git", "-C", Path(__file__).parent.parent, *arguments], capture_output=True
    )
    if done.returncode and os.environ.get("CI"):
        pytest.fail(f"CI needs the whole git history: {done.stderr.decode()}")
    if done.returncode:
        pytest.skip("this copy has no git history")
    return done.stdout


def records(folder):
    return [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]


def report(folder):
    return json.loads((folder / "report.json").read_text())


def read_grey(path):
    return cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)


def saved(pixels, kind, **options):
    """The bytes of a file that Pillow wrote."""
    file = BytesIO()
    picture = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    picture.save(file, kind, **options)
    return file.getvalue()


def write_set(folder, photograph, label, stems):
    """A labelled set of one eye, turned a different way for each name."""
    for turns, stem in enumerate(stems):
        write_image(folder / "images" / f"{stem}.jpg", np.rot90(photograph, turns))
        write_image(folder / "labels" / f"{stem}.png", np.rot90(label, turns))
    return folder


def framed_disc(seed):
    """A random disc, cut and surround: the frame, its true FOV and the radius."""
    rng = np.random.default_rng(seed)
    radius = rng.uniform(150, 500)
    height, width = (int(radius * rng.uniform(low, 3.6)) for low in (1.6, 2.1))
    x, y = (side / 2 + radius * rng.uniform(-0.12, 0.12) for side in (width, height))
    rows, columns = np.ogrid[0.5:height, 0.5:width]
    distance = np.hypot(columns - x, rows - y) / radius
    truth = (distance < 1) & (abs(rows - y) < radius * rng.choice([0.75, 0.85, 2]))
    retina = (1 - rng.uniform(0, 0.7) * distance[..., None] ** 2) * (200, 90, 40)
    frame = np.where(truth[..., None], retina, rng.choice([0, 0, 0, 128, 255]))
    frame = (frame + rng.integers(-2, 3, frame.shape)).clip(0, 255).astype(np.uint8)
    cv2.putText(frame, "OD 45", (2, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (230, 230, 230))

    return frame, truth, radius


def barred_and_marked(eye, seed):
    """A cut disc on a bluish black, plain and with a bar over two corners and a mark on a third."""
    rng = np.random.default_rng(seed)
    plain = np.maximum(np.pad(eye[60:-60], ((0, 0), (70, 30), (0, 0))), np.uint8([6, 0, 12]))
    marked = plain.copy()
    marked[:, : rng.integers(3, 40)] = rng.choice([150, 200, 255])
    marked[:12, -12:] = rng.integers(30, 220)
    return [np.rot90(frame, seed).copy() for frame in (plain, marked)]


def on_a_page(eye, seed):
    """A cut disc in its black surround, with margins that are black and then pale."""
    rng = np.random.default_rng(seed)
    picture = np.pad(eye[60:-60], ((20, 20), (30, 30), (0, 0)))
    margins = (rng.integers(15, 150, 2), rng.integers(15, 150, 2) * (seed % 2), (0, 0))
    return [np.pad(picture, margins, constant_values=v) for v in (0, rng.integers(70, 256))]


def swap_file(bundle, name, content):
    """Put other content in a bundle, under checksums that fit."""
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["files"][name] = sha256(content)
    (bundle / name).write_bytes(content)
    (bundle / "manifest.json").write_text(json.dumps(sealed(manifest)))


def _framing(least, move=lambda pixels: pixels, paint=lambda frame, field: None):
    def apply(eye, mask, field):
        frame, mask, field = (np.array(move(part), order="C") for part in (eye, mask, field))
        paint(frame, field)
        return frame, mask, field, least

    return apply


def _pad(top, bottom, left, right):
    return lambda x: np.pad(x, [(top, bottom), (left, right), (0, 0)][: x.ndim])


def _resize(side):
    def move(x):
        resized = cv2.resize(x.astype(np.float32), (side, side), interpolation=cv2.INTER_CUBIC)
        return resized > 0.5 if x.dtype == bool else resized.clip(0, 255).round().astype(np.uint8)

    return move


def _surround(level):
    return lambda frame, field: frame.__setitem__(frame[..., 0] < 25, level)


def _label(frame, field):
    frame[:, :25] = 255
    for place in ((40, 30), (40, len(frame) - 12), (frame.shape[1] - 150, 30)):
        cv2.putText(frame, "OD 2027-01", place, cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255, 255, 255), 2)


def _footer(frame, field):
    frame[-40:], frame[:12, :12] = 255, 200


# From the clean photograph, mask and field to the same three reframed, and the Dice that is owed.
FRAMINGS = {
    "wide margins": _framing(0.98, _pad(41, 300, 701, 160)),
    "bar and text": _framing(0.98, _pad(0, 0, 70, 30), _label),
    "grey surround": _framing(0.98, _pad(20, 20, 50, 50), _surround(128)),
    "white surround": _framing(0.98, _pad(20, 20, 50, 50), _surround(255)),
    "cut off": _framing(0.9, lambda x: x[90:-90]),
    "bar over two corners, mark on a third": _framing(0.98, _pad(0, 70, 0, 0), _footer),
    "bar against a cut": _framing(0.9, lambda x: _pad(0, 40, 0, 0)(x[90:-90]), _footer),
    "off centre": _framing(0.9, lambda x: _pad(0, 60, 0, 200)(x[70:, 40:])),
    "large": _framing(0.9, _resize(2100)),
}


def _picture(name):
    def load(eye):
        pixels = cv2.resize(getattr(pictures, name)(), None, fx=2, fy=2)
        return pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)

    return load


def _in_field(make):
    return lambda eye: cv2.resize(make(eye), eye.shape[:2]) * (eye[..., :1] > 20)


def _noise(eye, levels):
    return np.random.default_rng(0).integers(levels, size=eye.shape, dtype=np.uint8)


def _screenshot(eye):
    frame = np.full((720, 1280, 3), 245, np.uint8)
    frame[:50], frame[50:, :220] = (40, 60, 120), 220
    for line in range(90, 700, 28):
        cv2.putText(frame, f"{line}  Patient list, page {line // 28}", (260, line), 0, 0.6, 0)
    return frame


NONSENSE = {
    **{name: _picture(name) for name in ("chelsea", "coffee", "page", "moon", "astronaut")},
    "round moon": _in_field(_picture("moon")),
    "round grass": _in_field(_picture("grass")),
    "screenshot": _screenshot,
    "white": lambda eye: eye | 255,
    "nearly black": lambda eye: _noise(eye, 6),
    "no vessels": _in_field(lambda eye: cv2.medianBlur(eye, 61) // 2 + _noise(eye, 5)),
}
