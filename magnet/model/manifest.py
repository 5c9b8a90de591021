"""`manifest.json`: all that is known of a bundle. This is the one place that reads or writes it."""

import json
from dataclasses import dataclass
from pathlib import Path

from magnet.errors import ModelError
from magnet.files import seal_holds, sealed
from magnet.io.records import Flattened, Json, from_json, optional, to_json
from magnet.model import artifacts
from magnet.model.artifacts import Artifact, Kind, Runtime
from magnet.model.parity import Parity
from magnet.model.spec import ModelSpec, check_format, must_be_sealed

BUNDLE_FORMAT = 3


@dataclass(frozen=True)
class Pin:
    """What `auto` means for this bundle."""

    backend: str = "auto"
    precision: str = "auto"


@dataclass(frozen=True)
class Provenance:
    artifact: Flattened[Artifact]
    weights_sha256: str
    calibration_images_sha256: tuple[str, ...]
    tools: dict[str, str]  # versions, by name


@dataclass(frozen=True)
class FileCheck:
    """One ONNX file's parity on one runtime, at export."""

    file: str
    runtime: str
    emulated: bool  # whether a GPU's rounding was imitated
    parity: Flattened[Parity]


@dataclass(frozen=True)
class ReferenceFiles:
    name: str
    mode: str
    frame: str  # the picture
    input: str  # its working image
    output: str  # PyTorch's probability


@dataclass(frozen=True)
class Calibration:
    """Its photographs are known by checksum alone, since file names can identify patients."""

    images_sha256: tuple[str, ...]
    ranges: dict[str, float]  # by tensor


@dataclass(frozen=True)
class PipelineRecord:
    precision: str
    flags: tuple[str, ...]


@dataclass(frozen=True)
class EngineRecord:
    """One TensorRT engine. Its figures need a GPU at export."""

    file: str
    precision: str
    tensorrt: str  # module and version
    gpu: str | None
    verified: bool
    parity: Parity | None = None
    layers: dict[str, int] | None = None  # by the precision they run in
    milliseconds: float | None = None
    frame_size: tuple[int, int] | None = None  # width and height, if it takes whole frames


@dataclass(frozen=True, kw_only=True)
class Manifest:
    spec: ModelSpec
    weights_sha256: str
    pin: Pin = Pin()
    engines: tuple[EngineRecord, ...] = ()
    tools: dict[str, str]
    pipeline: PipelineRecord | None = optional()
    parity: tuple[FileCheck, ...]
    references: tuple[ReferenceFiles, ...]
    calibration: Calibration | None
    timing_cache: tuple[str, str | None] | None = optional()  # the TensorRT and GPU that it fits
    provenance: dict[str, Provenance]  # by file
    files: dict[str, str]  # checksums, by file

    @property
    def artifacts(self) -> list[Artifact]:
        return [entry.artifact for entry in self.provenance.values()]

    @property
    def network_engines(self) -> list[EngineRecord]:
        return [record for record in self.engines if record.frame_size is None]

    @property
    def frame_engine(self) -> EngineRecord | None:
        return next((record for record in self.engines if record.frame_size), None)

    def find(self, kind: Kind, precision: str, runtime: Runtime) -> Artifact | None:
        """The ONNX file that suits a CPU or a GPU."""
        for artifact in self.artifacts:
            is_wanted = artifact.kind == kind and artifact.precision == precision
            if is_wanted and artifact.runtime in (runtime, "any"):
                return artifact
        return None

    def encode(self) -> bytes:
        stored = {"format_version": BUNDLE_FORMAT} | to_json(self) | {"spec": self.spec.to_dict()}
        return f"{json.dumps(sealed(stored), indent=1)}\n".encode()


@dataclass(frozen=True)
class StoredManifest:
    manifest: Manifest
    is_unedited: bool | None  # None in a format without a checksum of its own


def decode_manifest(text: bytes, path: Path) -> StoredManifest:
    try:
        stored = json.loads(text)
        check_format(stored["format_version"], BUNDLE_FORMAT, path)
        migrated = {
            "spec": ModelSpec.from_dict(stored["spec"], path),
            "engines": [{"frame_size": None} | engine for engine in stored["engines"]],
        }
        migrated["provenance"] = _full_provenance(stored)
        manifest = from_json(Manifest, stored | migrated)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path} is damaged ({error!r})") from error
    if any(Path(name).anchor or ".." in Path(name).parts for name in manifest.files):
        raise ModelError(f"{path} lists a file outside the bundle")
    return StoredManifest(manifest, seal_holds(stored) if must_be_sealed(stored) else None)


def _full_provenance(stored: Json) -> Json:
    """Up to release 0.4.0 a manifest did not say what its files are, and format 1 not whence."""
    provenance = dict(stored.get("provenance", {}))
    calibration_images = stored["calibration"]["images_sha256"] if stored["calibration"] else []
    for artifact in _artifacts_of_early_releases(stored):
        if artifact.file in stored["files"]:
            implied = Provenance(
                artifact,
                stored["weights_sha256"],
                tuple(calibration_images) if artifact.is_calibrated else (),
                stored["tools"],
            )
            provenance[artifact.file] = to_json(implied) | provenance.get(artifact.file, {})
    return provenance


def _artifacts_of_early_releases(stored: Json) -> list[Artifact]:
    is_int8 = stored.get("pipeline", {}).get("precision") == "int8"
    in_pipeline = artifacts.CPU_INT8_NETWORK if is_int8 else artifacts.FP32_NETWORK
    for_gpus = [artifacts.FP16_NETWORK, artifacts.GPU_INT8_NETWORK, artifacts.GPU_PIPELINE]
    return [
        artifacts.FP32_NETWORK,
        artifacts.CPU_INT8_NETWORK,
        artifacts.cpu_pipeline_around(in_pipeline),
        *for_gpus,
        *map(artifacts.engine_from, for_gpus),
    ]
