"""Reads a bundle: a folder of ONNX files and reference frames under one manifest."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from magnet.errors import BackendError, ModelError
from magnet.files import seal_holds, sha256
from magnet.model.finding import MANIFEST_FILE
from magnet.model.spec import ModelSpec, check_format, must_be_sealed

BUNDLE_FORMAT = 3
CPU_INT8_FILE = "cpu.int8.onnx"
PIPELINE_FILE, GPU_PIPELINE_FILE = "pipeline.onnx", "pipeline.fp16.onnx"
_SPEC_START = b'{"format_version"'  # in an ONNX file's metadata


def graph_file(precision: str) -> str:
    return f"model.{precision}.onnx"


@dataclass(frozen=True)
class Reference:
    """A working image and PyTorch's vessel probability for it."""

    name: str
    image: np.ndarray
    probability: np.ndarray
    mode: str = "dense"  # or "patch": patches side by side, without overlap
    frame: bytes = b""  # the file that the working image was made from

    @property
    def is_flat(self) -> bool:
        return bool(self.image.min() == self.image.max())


@dataclass(frozen=True)
class EngineRecord:
    """What the manifest says of one TensorRT engine. Its figures need a GPU at export."""

    file: str
    precision: str
    tensorrt: str  # module and version
    gpu: str | None
    verified: bool
    parity: dict[str, Any] | None = None
    layers: dict[str, int] | None = None  # by the precision they run in
    milliseconds: float | None = None
    frame_size: list[int] | None = None  # width and height, if it takes whole frames


class Bundle:
    """`contents` stands in for the folder while a bundle is still being made."""

    def __init__(self, folder: Path, contents: Mapping[str, bytes] | None = None) -> None:
        self.folder, self._contents = folder, contents
        path, text = folder / MANIFEST_FILE, self._fetch(MANIFEST_FILE)
        try:
            self.manifest = manifest = json.loads(text)
            check_format(manifest["format_version"], BUNDLE_FORMAT, path)
            self.spec = ModelSpec.from_dict(manifest["spec"], path)
            self.files: dict[str, str] = dict(manifest["files"])
            self.weights_checksum: str = manifest["weights_sha256"]
            self.pinned_backend: str = manifest["pin"]["backend"]
            self.pinned_precision: str = manifest["pin"]["precision"]
            records = [EngineRecord(**item) for item in manifest["engines"]]
            self.engines = [record for record in records if not record.frame_size]
            self.frame_engine = next((record for record in records if record.frame_size), None)
            self._references = [
                (item["name"], item["input"], item["output"], item["mode"], item["frame"])
                for item in manifest["references"]
            ]
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ModelError(f"{path} is damaged ({error!r})") from error
        if any(Path(name).anchor or ".." in Path(name).parts for name in self.files):
            raise ModelError(f"{path} lists a file outside the bundle")
        self.checksum = sha256(text)  # the manifest holds the checksum of every other file
        self._graphs = {name: self.read(name) for name in self.files if name.endswith(".onnx")}
        if not (seal_holds(manifest) if must_be_sealed(manifest) else self._spec_is_the_graphs()):
            raise ModelError(
                f"{path} is damaged or edited; restore it or export again. For another threshold "
                "or diameter, pass --threshold or --diameter"
            )

    def check_files(self) -> None:
        """Loading checks the manifest and the ONNX files. This reads all the others too."""
        for name in self.files.keys() - self._graphs.keys():
            self.read(name)

    def graph(self, name: str) -> bytes:
        if name not in self._graphs:
            raise BackendError(f"{self.folder} was exported without {name}")
        return self._graphs[name]

    def cpu_graph(self, precision: str) -> bytes:
        """The ONNX file that a CPU backend runs to compute in `precision`."""
        special = {"int8": CPU_INT8_FILE, "bf16": graph_file("fp32")}
        return self.graph(special.get(precision, graph_file(precision)))

    def references(self) -> Iterator[Reference]:
        for name, *files, mode, frame in self._references:
            image, probability = (decode_fractions(self.read(file)) for file in files)
            yield Reference(name, image, probability, mode, self.read(frame))

    def read(self, name: str) -> bytes:
        data = self._fetch(name)
        if sha256(data) != self.files.get(name):
            raise ModelError(f"{self.folder / name} is damaged: its checksum is not the manifest's")
        return data

    def _spec_is_the_graphs(self) -> bool:
        """A manifest without a checksum is held to the copy of the spec in each ONNX file."""
        for name, graph in self._graphs.items():
            _, start, rest = graph.rpartition(_SPEC_START)
            if start:
                stored, _ = json.JSONDecoder().raw_decode((start + rest).decode("latin-1"))
                if not self.spec.gives_the_masks_of(ModelSpec.from_dict(stored, name)):
                    return False
        return True

    def _fetch(self, name: str) -> bytes:
        try:
            return self._contents[name] if self._contents else (self.folder / name).read_bytes()
        except OSError as error:
            raise ModelError(f"{self.folder / name}: {error.strerror}") from error


def encode_fractions(values: np.ndarray, dtype: type[np.unsignedinteger]) -> bytes:
    """Values from 0 to 1 as a grey PNG."""
    levels = np.rint(values * np.iinfo(dtype).max).astype(dtype)
    return cv2.imencode(".png", levels, (cv2.IMWRITE_PNG_COMPRESSION, 6))[1].tobytes()


def decode_fractions(png: bytes) -> np.ndarray:
    levels = np.asarray(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED))
    return levels / np.float32(np.iinfo(levels.dtype).max)
