"""Load a model once, then turn photographs into masks."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from typing import cast

import numpy as np
from PIL import Image

from magnet.errors import BackendError, InputError, UsageError
from magnet.io.images import Encoded, Photograph, StrPath, load_frame
from magnet.model.finding import find_model
from magnet.model.flags import judge, name_flags
from magnet.model.spec import MAX_DIAMETER, MIN_DIAMETER
from magnet.runtime import options
from magnet.runtime.backends.protocol import FrameBackend
from magnet.runtime.backends.request import Request
from magnet.runtime.preprocess import prepare
from magnet.runtime.read_ahead import map_ahead
from magnet.runtime.result import Outcome, Result, Setup
from magnet.runtime.shared_model import SharedModel
from magnet.runtime.tiling import dense_logits, paper_stride, patch_logits
from magnet.version import __version__

_WARM_BYTES = 12 << 20


class _Stopwatch:
    def __init__(self) -> None:
        self.laps: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        now = time.perf_counter()
        self.laps[stage] = 1000 * (now - self._last)
        self._last = now


class Segmenter:
    """Segments retinal vessels. One instance may serve several threads.

    `model` is "base", "fast", a bundle, a run or a safetensors file. A named backend, device or
    precision is delivered or refused; the attributes of the same names say what "auto" chose.
    `stride` (a third of a patch unless given) and `batch` apply to patch mode. `diameter`
    and `threshold` override the model's. `threads` defaults to the cores this process may use.
    """

    def __init__(
        self,
        model: StrPath = "base",
        *,
        backend: str = "auto",
        device: str = "auto",
        precision: str = "auto",
        mode: str = "dense",
        stride: int | None = None,
        diameter: int | None = None,
        threads: int | None = None,
        batch: int | None = None,
        threshold: float | None = None,
    ) -> None:
        options.check_choice("backend", backend, options.BACKENDS)
        options.check_choice("precision", precision, options.PRECISIONS)
        options.check_choice("mode", mode, options.MODES)
        options.check_device(device)
        options.check_threshold(threshold)
        options.check_whole_number("threads", threads, 1, options.MAX_THREADS)
        options.check_whole_number("diameter", diameter, MIN_DIAMETER, MAX_DIAMETER)
        options.check_whole_number("batch", batch, 1, options.MAX_BATCH)
        self.mode = mode
        self.threads = int(threads or options.usable_cores())
        diameter = int(diameter) if diameter else None
        request = Request(backend, device, precision, self.threads, diameter, threshold)

        # Once glibc has seen a block this large freed, it keeps a frame's arrays for the next
        # frame. Otherwise it unmaps them, and the page faults cost as much as the preprocessing.
        np.empty(_WARM_BYTES, np.uint8)
        self._model = SharedModel(find_model(model), request)
        loaded = self._model.loaded
        self.spec = loaded.spec
        self.checksum = loaded.checksum
        self.file_bytes = loaded.file_bytes
        self.backend = loaded.backend.name
        self.device = loaded.backend.device
        self.precision = loaded.backend.precision
        self.preprocessing = self.spec.preprocessing
        self.diameter = self.preprocessing.diameter
        self._takes_frames = isinstance(loaded.backend, FrameBackend)

        patch = self.spec.network.patch
        try:
            options.check_whole_number("stride", stride, 1, patch)
        except UsageError:
            self.close()
            raise
        self.stride = int(stride or paper_stride(patch))
        self.batch = int(batch or options.best_batch(self.device, patch))

    def segment(
        self, photograph: Photograph, *, order: str = "rgb", fov: np.ndarray | None = None
    ) -> Result:
        """Segment a path, a file's bytes, a PIL image or an array.

        `order` is that of an array's channels, "rgb" or "bgr". `fov` is a mask of the field of
        view, used in place of finding it.
        """
        clock = _Stopwatch()
        frame = load_frame(photograph, order)
        known = None if fov is None else _as_fov(fov, frame.shape[:2])
        clock.lap("decode")
        outcome = self._on_device(frame, known, clock) or self._on_host(frame, known, clock)
        return Result(
            mask=outcome.mask,
            flags=outcome.flags,
            backend=self.backend,
            device=self.device,
            precision=self.precision,
            milliseconds=clock.laps,
            _placement=outcome.placement,
            logits=outcome.logits,
            prepared_on_device=outcome.prepared_on_device,
        )

    def segment_many(
        self,
        photographs: Iterable[Photograph],
        *,
        order: str = "rgb",
        on_error: Callable[[InputError], None] | None = None,
    ) -> Iterator[Result]:
        """Results in order, reading a few photographs ahead.

        An unusable photograph raises, unless `on_error` is given to receive the error in its turn.
        """
        if isinstance(photographs, str | os.PathLike | Encoded):
            raise UsageError("segment_many takes a list of photographs; for one, use segment")

        def attempt(photograph: Photograph | InputError) -> Result | InputError:
            if isinstance(photograph, InputError):
                return photograph
            try:
                return self.segment(photograph, order=order)
            except InputError as error:
                return error

        owned = (_own_copy(photograph, order) for photograph in photographs)
        for outcome in map_ahead(attempt, owned):
            if isinstance(outcome, Result):
                yield outcome
            elif on_error is None:
                raise outcome
            else:
                on_error(outcome)

    def logits(self, image: np.ndarray, stride: int | None = None) -> np.ndarray:
        """The network alone, on a float32 working image that is already preprocessed."""
        config = self.spec.network
        if self.mode == "dense":
            return dense_logits(self._infer, image, config)
        return patch_logits(self._infer, image, config.patch, stride or self.stride, self.batch)

    def describe(self) -> Setup:
        return Setup(
            model=self.spec.name,
            checksum=self.checksum,
            gate_checksum=self._model.gate.checksum,
            version=__version__,
            backend=self.backend,
            device=self.device,
            precision=self.precision,
            mode=self.mode,
            stride=self.stride if self.mode == "patch" else None,
            diameter=self.diameter,
            threshold=self.spec.threshold,
        )

    def _on_device(
        self, frame: np.ndarray, known_fov: np.ndarray | None, clock: _Stopwatch
    ) -> Outcome | None:
        if self.mode != "dense" or known_fov is not None or not self._takes_frames:
            return None
        with self._model.lane() as backend:
            outcome = cast(FrameBackend, backend).segment(frame)
        if outcome:
            clock.lap("device")
        return outcome

    def _on_host(
        self, frame: np.ndarray, known_fov: np.ndarray | None, clock: _Stopwatch
    ) -> Outcome:
        prepared = prepare(frame, self.preprocessing, known_fov)
        placement = prepared.placement
        retina = self._model.gate.score(prepared.image)
        clock.lap("preprocessing")
        logits = self.logits(prepared.image)
        clock.lap("network")
        mask = placement.mask(logits, self.spec.logit_threshold)
        share = np.count_nonzero(mask) / math.prod(placement.fov.shape)
        flags = name_flags(judge(placement.fov.diameter, prepared.brightest, share, retina))
        clock.lap("postprocessing")
        return Outcome(mask, flags, logits, placement)

    def _infer(self, batch: np.ndarray) -> np.ndarray:
        with self._model.lane() as backend:
            logits = backend.infer(batch)
        self._check_finite(logits)
        return logits

    def _check_finite(self, logits: np.ndarray) -> None:
        if not np.isfinite(logits).all():
            raise BackendError(f"{self.backend} {self.precision} gave output that is not finite")

    def close(self) -> None:
        """Wait for the calls under way, then free the model."""
        self._model.close()

    def __enter__(self) -> "Segmenter":
        return self

    def __exit__(self, *details: object) -> None:
        self.close()


def _own_copy(photograph: Photograph, order: str) -> Photograph | InputError:
    """A source may refill its buffer, or close its image, once the next is asked for."""
    if isinstance(photograph, Image.Image):
        try:
            frame = load_frame(photograph)
        except InputError as error:
            return error
        return frame[..., ::-1] if order == "bgr" else frame
    if isinstance(photograph, bytearray | memoryview):
        copy = np.array(photograph)
        return copy if copy.ndim > 1 else copy.tobytes()
    return photograph.copy() if isinstance(photograph, np.ndarray) else photograph


def _as_fov(fov: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    given = np.asarray(fov)
    if given.shape != shape:
        raise InputError(f"fov has shape {given.shape}; expected the photograph's {shape}")
    if not given.any():
        raise InputError("fov is empty; expected True inside the field of view")
    return np.ascontiguousarray(given if given.dtype == bool else given > given.max() / 2)
