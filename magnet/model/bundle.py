"""Reads a bundle: a folder of ONNX files and reference frames under one manifest."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from magnet.errors import BackendError, ModelError
from magnet.files import sha256
from magnet.model.artifacts import Kind, Runtime
from magnet.model.finding import MANIFEST_FILE
from magnet.model.manifest import decode_manifest
from magnet.model.references import Reference, decode_fractions
from magnet.model.spec import ModelSpec

_SPEC_START = b'{"format_version"'  # in an ONNX file's metadata


class Bundle:
    """`contents` stands in for the folder while a bundle is still being made."""

    def __init__(self, folder: Path, contents: Mapping[str, bytes] | None = None) -> None:
        self.folder = folder
        self._contents = contents
        path = folder / MANIFEST_FILE
        text = self._fetch(MANIFEST_FILE)
        stored = decode_manifest(text, path)
        self.manifest = stored.manifest
        self.spec = stored.manifest.spec
        self.checksum = sha256(text)  # the manifest holds the checksum of every other file
        self._graphs = {
            artifact.file: self.read(artifact.file)
            for artifact in self.manifest.artifacts
            if not artifact.is_engine
        }
        is_unedited = stored.is_unedited
        if is_unedited is None:
            is_unedited = self._spec_is_the_graphs()
        if not is_unedited:
            raise ModelError(
                f"{path} is damaged or edited; restore it or export again. For another threshold "
                "or diameter, pass --threshold or --diameter"
            )

    def check_files(self) -> None:
        """Loading checks the manifest and the ONNX files. This reads all the others too."""
        for name in self.manifest.files.keys() - self._graphs.keys():
            self.read(name)

    def graph(self, kind: Kind, precision: str, runtime: Runtime) -> bytes:
        artifact = self.manifest.find(kind, precision, runtime)
        if artifact is None:
            raise BackendError(f"{self.folder} was exported without its {precision} {kind}")
        return self._graphs[artifact.file]

    def references(self) -> Iterator[Reference]:
        for files in self.manifest.references:
            image = decode_fractions(self.read(files.input))
            probability = decode_fractions(self.read(files.output))
            yield Reference(files.name, image, probability, files.mode, self.read(files.frame))

    def read(self, name: str) -> bytes:
        data = self._fetch(name)
        if sha256(data) != self.manifest.files.get(name):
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
