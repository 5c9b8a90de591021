"""Delivers the backend that was named, or the fastest one that is right on this machine."""

from dataclasses import dataclass, replace

from magnet.errors import BackendError
from magnet.model.bundle import Bundle
from magnet.model.finding import ModelFiles
from magnet.runtime import forks
from magnet.runtime.backends import table
from magnet.runtime.backends.request import Loaded, Request, Source, gpu_index
from magnet.runtime.backends.table import Row

_NOT_OFFERED = "no backend offers that combination of device and precision"


class UndeliverableError(BackendError):
    causes: tuple[str, ...] = ()  # one for each backend and device that was tried


@dataclass(frozen=True)
class _Choice:
    row: Row
    precision: str
    preference: int  # among its row's precisions


def load(files: ModelFiles, request: Request) -> Loaded:
    bundle = Bundle(files.bundle) if files.bundle else None
    source = Source(bundle, files.weights)
    if bundle:
        request = _pinned(request, bundle)
    reasons: dict[str, str] = {}
    for choice in _choices(request, bundle):
        try:
            return _open(choice, source, request)
        except BackendError as error:
            reasons.setdefault(f"{choice.row.name} on {choice.row.device}", str(error))
    raise _undeliverable(request, reasons)


def _pinned(request: Request, bundle: Bundle) -> Request:
    if request.backend == "auto":
        request = replace(request, backend=bundle.manifest.pin.backend)
    if request.precision == "auto":
        request = replace(request, precision=bundle.manifest.pin.precision)
    return request


def _choices(request: Request, bundle: Bundle | None) -> list[_Choice]:
    """All that would meet the request, the preferred first."""
    kind_of_device, _, _ = request.device.partition(":")
    choices = []
    for row in table.ROWS:
        if request.backend in ("auto", row.name) and kind_of_device in ("auto", row.device):
            for preference, precision in enumerate(_precisions(row, request.precision, bundle)):
                choices.append(_Choice(row, precision, preference))
    return sorted(choices, key=lambda choice: (choice.row.tier, choice.preference))


def _precisions(row: Row, asked: str, bundle: Bundle | None) -> list[str]:
    if asked != "auto":
        return [asked] if row.offers(asked) else []
    preferred = row.preferred(bundle) if bundle else ()
    return list(dict.fromkeys([*preferred, *row.precisions]))


def _open(choice: _Choice, source: Source, request: Request) -> Loaded:
    row = choice.row
    on_gpu = row.device == "cuda"
    device = f"cuda:{gpu_index(request.device)}" if on_gpu else "cpu"
    exact = replace(request, backend=row.name, device=device, precision=choice.precision)
    if on_gpu:
        forks.check_cuda_can_start()
    loaded = row.open(source, exact)
    if on_gpu:
        forks.note_cuda_started()
    return loaded


def _undeliverable(request: Request, reasons: dict[str, str]) -> UndeliverableError:
    causes = [f"{option}: {reason}" for option, reason in reasons.items()] or [_NOT_OFFERED]
    asked = f"backend {request.backend}, device {request.device}, precision {request.precision}"
    error = UndeliverableError("\n  ".join([f"cannot deliver {asked}:", *causes]))
    error.causes = tuple(causes)
    return error
