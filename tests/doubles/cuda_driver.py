"""A test double for `cuda.bindings.driver`.

"Device" memory is host memory. Work on a stream is put off until the stream is synchronised, so
a missing wait, or a buffer reused too early, gives a wrong result as it would on a GPU.
"""

import itertools
import threading

import numpy as np
from cuda.bindings import driver as real

OK = real.CUresult.CUDA_SUCCESS


class DriverDouble:
    CUresult = real.CUresult
    CUdevice_attribute = real.CUdevice_attribute
    CUstream_flags = real.CUstream_flags
    CUstreamCaptureMode = real.CUstreamCaptureMode

    def __init__(self):
        self.gpu_name, self.capturable = b"Double GPU", True
        self.allocations = self.launches = self.most_busy_streams = self._retained = 0
        self._memory, self._streams, self._captures, self._graphs = {}, {}, {}, {}
        self._handles, self._thread, self._ready = itertools.count(1), threading.local(), False

    def leaks(self):
        return self._retained + len(self._memory) + len(self._streams) + len(self._graphs)

    def require_context(self):
        assert getattr(self._thread, "depth", 0), "no context is current on this thread"

    def memory(self, address, size, kind="device"):
        held, buffer = self._memory[address]
        assert held == kind, f"{held} memory where {kind} memory is needed"
        assert size <= buffer.nbytes, "past the end of a buffer"
        return buffer[:size]

    def enqueue(self, stream, work):
        self.require_context()
        self._captures.get(stream, self._streams[stream]).append(work)
        busy = sum(map(bool, list(self._streams.values())))
        self.most_busy_streams = max(self.most_busy_streams, busy)
        return (OK,)

    def is_capturing(self, stream):
        return stream in self._captures

    def _allocate(self, kind, size):
        self.require_context()
        buffer = np.full(size, 255, np.uint8)  # as floats, NaN
        self._memory[buffer.ctypes.data] = kind, buffer
        self.allocations += 1
        return OK, buffer.ctypes.data

    def _free(self, kind, address):
        self.require_context()
        assert not any(self._streams.values()), "memory freed under queued work"
        assert self._memory.pop(address)[0] == kind
        return (OK,)

    def _copy(self, target, source, stream):
        return self.enqueue(stream, lambda: np.copyto(target, source))

    def _register(self, table, value):
        self.require_context()
        handle = next(self._handles)
        table[handle] = value
        return OK, handle

    def cuInit(self, Flags):
        self._ready = True
        return (OK,)

    def cuDeviceGetCount(self):
        assert self._ready
        return OK, 1

    def cuDeviceGet(self, ordinal):
        return OK, ordinal

    def cuDeviceGetName(self, length, dev):
        return OK, (self.gpu_name + b"\0").ljust(length)

    def cuDeviceGetAttribute(self, attrib, dev):
        return OK, 8

    def cuDevicePrimaryCtxRetain(self, dev):
        self._retained += 1
        return OK, "primary"

    def cuDevicePrimaryCtxRelease(self, dev):
        self._retained -= 1
        return (OK,)

    def cuCtxPushCurrent(self, ctx):
        assert ctx == "primary" and self._retained > 0
        self._thread.depth = getattr(self._thread, "depth", 0) + 1
        return (OK,)

    def cuCtxPopCurrent(self):
        self.require_context()
        self._thread.depth -= 1
        return OK, "primary"

    def cuMemAlloc(self, bytesize):
        return self._allocate("device", bytesize)

    def cuMemFree(self, dptr):
        return self._free("device", dptr)

    def cuMemHostAlloc(self, bytesize, Flags):
        return self._allocate("pinned", bytesize)

    def cuMemFreeHost(self, p):
        return self._free("pinned", p)

    def cuMemcpyHtoDAsync(self, dstDevice, srcHost, ByteCount, hStream):
        source = self.memory(srcHost, ByteCount, "pinned")
        return self._copy(self.memory(dstDevice, ByteCount), source, hStream)

    def cuMemcpyDtoHAsync(self, dstHost, srcDevice, ByteCount, hStream):
        target = self.memory(dstHost, ByteCount, "pinned")
        return self._copy(target, self.memory(srcDevice, ByteCount), hStream)

    def cuStreamCreate(self, Flags):
        return self._register(self._streams, [])

    def cuStreamSynchronize(self, hStream):
        self.require_context()
        assert hStream not in self._captures, "synchronised during a capture"
        while self._streams[hStream]:
            self._streams[hStream].pop(0)()
        return (OK,)

    def cuStreamDestroy(self, hStream):
        self.require_context()
        assert not self._streams.pop(hStream), "a stream destroyed with work queued"
        return (OK,)

    def cuStreamBeginCapture(self, hStream, mode):
        assert mode == real.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        assert hStream in self._streams and hStream not in self._captures
        self._captures[hStream] = []
        return (OK,)

    def cuStreamEndCapture(self, hStream):
        recorded = self._captures.pop(hStream)
        if not self.capturable:
            return real.CUresult.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, None
        return self._register(self._graphs, recorded)

    def cuGraphInstantiate(self, hGraph, flags):
        return self._register(self._graphs, tuple(self._graphs[hGraph]))

    def cuGraphDestroy(self, hGraph):
        assert isinstance(self._graphs.pop(hGraph), list)
        return (OK,)

    def cuGraphExecDestroy(self, hGraphExec):
        assert isinstance(self._graphs.pop(hGraphExec), tuple)
        return (OK,)

    def cuGraphLaunch(self, hGraphExec, hStream):
        self.launches += 1
        for work in self._graphs[hGraphExec]:
            self.enqueue(hStream, work)
        return (OK,)
