"""One loaded model, shared among threads and opened afresh in a forked process."""

import ctypes
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from magnet.errors import ModelError, UsageError
from magnet.model.finding import ModelFiles
from magnet.runtime.backends import selection
from magnet.runtime.backends.protocol import Backend
from magnet.runtime.backends.request import Loaded, Request
from magnet.runtime.gate import RetinaGate

_all_models = weakref.WeakSet["SharedModel"]()


class SharedModel:
    def __init__(self, files: ModelFiles, request: Request) -> None:
        self.gate = RetinaGate()
        self._adopt(selection.load(files, request))
        chosen = self.loaded.backend
        self._files = files
        self._request = replace(
            request, backend=chosen.name, device=chosen.device, precision=chosen.precision
        )
        self._is_closed = False
        self._make_locks()
        _all_models.add(self)

    @contextmanager
    def lane(self) -> Iterator[Backend]:
        """The backend, for one call."""
        with self._lanes:
            if self._is_closed:
                raise UsageError("this Segmenter is closed")
            if self._is_inherited:
                self._reopen()
            yield self.loaded.backend

    def close(self) -> None:
        with self._closing, ExitStack() as held:
            if not self._is_closed:
                self._is_closed = True
                for _ in range(self.loaded.backend.lanes):
                    held.enter_context(self._lanes)
                self._free()

    def _adopt(self, loaded: Loaded) -> None:
        self.loaded, self._is_inherited = loaded, False
        # GPU memory is not garbage-collected. At exit the driver may be gone, and frees it itself.
        self._free = weakref.finalize(self, loaded.backend.close)
        self._free.atexit = False

    def _make_locks(self) -> None:
        self._lanes = threading.Semaphore(self.loaded.backend.lanes)
        self._closing = threading.Lock()

    def _after_fork(self) -> None:
        """The backend's threads stayed in the parent, so using or freeing it could hang."""
        self._free.detach()
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.loaded.backend))  # not even at exit
        self._is_inherited = True
        self._make_locks()
        self.gate.renew_lock()

    def _reopen(self) -> None:
        loaded = selection.load(self._files, self._request)
        if loaded.checksum != self.loaded.checksum:
            raise ModelError("the model's files have changed since this Segmenter was made")
        self._adopt(loaded)


def _after_fork() -> None:
    for model in _all_models:
        model._after_fork()


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(after_in_child=_after_fork)
