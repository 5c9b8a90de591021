"""The errors that callers are meant to catch, and the warning that they may filter."""

import importlib.util
import re
import warnings

# Native libraries raise their own error types when memory runs out, so only the words tell.
_NO_MEMORY = re.compile(
    r"(?i)(insufficient|out of|not enough) memory|bad[_ ]alloc|(failed to|cannot|can't) alloc"
    r"|can't start new thread"
)


class MagnetError(Exception):
    """Base of every error that magnet raises on purpose."""


class UsageError(MagnetError, ValueError):
    """An option has a value that can never work."""


class InputError(MagnetError, ValueError):
    """A photograph, label or data set cannot be used."""


class ModelError(MagnetError):
    """Weights or a bundle are missing, damaged or from a newer release."""


class BackendError(MagnetError):
    """A backend, device or precision cannot be delivered, or misbehaved."""


class ParityError(MagnetError):
    """An exported file does not reproduce the network it came from."""


class MagnetWarning(UserWarning):
    """The masks are right, but they come more slowly than they could."""


def warn(message: str) -> None:
    warnings.warn(message, MagnetWarning, stacklevel=2)


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MagnetError):  # its words may be a user's own, as in a file's name
        return False
    return isinstance(error, MemoryError) or bool(_NO_MEMORY.search(str(error)))


def require(extra: str, *modules: str) -> None:
    """Raise with the install command unless all `modules` are installed."""
    missing = [name for name in modules if not installed(name)]
    if missing:
        raise BackendError(
            f'missing {", ".join(missing)}; in the magnet checkout, run: pip install ".[{extra}]"'
        )


def installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:  # its parent package is missing
        return False
