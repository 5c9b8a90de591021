"""A JPEG's markers and scans. It decodes no pixel.

libjpeg reports only the first oddity in a file. So the harmless ones are taken out here, or they
would hide the damage behind them.
"""

import re
import struct
from dataclasses import dataclass

from magnet.errors import InputError

END, RESTARTS = 0xD9, range(0xD0, 0xD8)
_START, _HUFFMAN_TABLES, _SCAN, _JFIF, _ADOBE = 0xD8, 0xC4, 0xDA, 0xE0, 0xEE
_FRAMES = frozenset(range(0xC0, 0xD0)) - {_HUFFMAN_TABLES, 0xC8, 0xCC}
_SEQUENTIAL, _PROGRESSIVE = (0xC0, 0xC1), 0xC2
_NEXT_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")
_RESTART_MARKER = re.compile(rb"\xff([\xd0-\xd7])")
_PLAIN_JFIF = b"JFIF\0\1\1\0\0\1\0\1\0\0"
_ALL_COEFFICIENTS = b"\x00\x3f\x00"  # how a sequential scan's header ends; some phones write zeros
_END_OF_BLOCK = 0

# Runs of zero bytes that no encoder writes, in a sequential scan and in a progressive one.
_SEQUENTIAL_HOLE, _PROGRESSIVE_HOLE = bytes(32), bytes(1024)
_SAMPLING_FACTORS = slice(7, None, 3)  # a byte a channel in a frame's header: across, then down
_ONE_BY_ONE = 0x11
_USUAL_FACTORS = (_ONE_BY_ONE, 0x21, 0x12, 0x22)
_MOST_JUNK = 16  # bytes of anything that a camera may leave before a marker
_READ_AHEAD = 16  # bytes of padding that libjpeg may take in without counting them


@dataclass
class Segment:
    marker: int
    header: bytes
    scan: bytes = b""  # the coded pixels that follow a scan's header
    followed_by: int = END


def damaged(cause: str) -> InputError:
    return InputError(f"a damaged or truncated JPEG ({cause})")


class JpegStream:
    """The first picture in a JPEG file, without its metadata."""

    def __init__(self, data: bytes) -> None:
        self._segments, is_closed = _split(data)
        frame = next((item for item in self._segments if item.marker in _FRAMES), None)
        self._scans = [item for item in self._segments if item.marker == _SCAN]
        if frame is None or not self._scans:
            raise damaged("it ends before its pixels")
        self._frame = frame
        self.bits, self.height, self.width, self.channels = struct.unpack(">BHHB", frame.header[:6])
        if frame.marker in _SEQUENTIAL:
            for scan in self._scans:
                scan.header = scan.header[: -len(_ALL_COEFFICIENTS)] + _ALL_COEFFICIENTS
        elif not is_closed:  # whole scans may be missing, which libjpeg would not notice
            raise damaged("it has no end marker")

    @property
    def has_usual_subsampling(self) -> bool:
        first, *others = self._frame.header[_SAMPLING_FACTORS]
        return first in _USUAL_FACTORS and all(factors == _ONE_BY_ONE for factors in others)

    def to_bytes(self) -> bytes:
        parts = [bytes([0xFF, _START])]
        for segment in self._segments:
            parts.append(struct.pack(">BBH", 0xFF, segment.marker, len(segment.header) + 2))
            parts += [segment.header, segment.scan]
        return b"".join([*parts, bytes([0xFF, END])])

    def pretend_eight_bits(self) -> None:
        """This spoils the pixels, but lets an 8-bit decoder walk the scans of a deeper JPEG."""
        self._frame.header = bytes([8]) + self._frame.header[1:]

    def drop_padding(self, count: int, marker: int) -> bool:
        """Drop the bytes that libjpeg had left over before `marker`, if they are only padding."""
        for segment in self._scans:
            if segment.followed_by != marker:
                continue
            zeros = len(segment.scan) - len(segment.scan.rstrip(b"\0"))
            # With more zeros than are left over, the rest were decoded in place of pixels.
            is_padding = count <= zeros <= count + _READ_AHEAD
            is_junk = marker == END and max(count, zeros) <= _MOST_JUNK
            if is_padding or is_junk:
                segment.scan = segment.scan[:-count]
                return True
        return False

    def has_padded_restarts(self, count: int, marker: int) -> bool:
        """Whether bytes left over before `marker` are the padding that some webcams put there."""
        if marker not in RESTARTS or count > _MOST_JUNK:
            return False
        return all(
            found[0] == RESTARTS[index % len(RESTARTS)]
            for segment in self._scans
            for index, found in enumerate(_RESTART_MARKER.findall(segment.scan))
        )

    def check_not_zeroed(self) -> None:
        """Zeros decode as valid blocks, so libjpeg notices only if their count comes out wrong."""
        if self._frame.marker == _PROGRESSIVE:
            # A scan that starts at coefficient 0 is rightly zeros where the picture is flat.
            zeroed = any(item.header[-3] and _PROGRESSIVE_HOLE in item.scan for item in self._scans)
        elif self._frame.marker in _SEQUENTIAL:
            has_run = any(_SEQUENTIAL_HOLE in item.scan for item in self._scans)
            zeroed = has_run and not self._flat_blocks_are_zeros()
        else:
            zeroed = False
        if zeroed:
            raise damaged("part of its data is zeroed")

    def _flat_blocks_are_zeros(self) -> bool:
        """Whether every table of AC codes spends its all-zero code on the end of a block."""
        first_symbols = []
        for segment in self._segments:
            tables = segment.header if segment.marker == _HUFFMAN_TABLES else b""
            while tables:
                kind, counts, symbols = tables[0], tables[1:17], tables[17:]
                if kind >> 4:
                    first_symbols.append(symbols[0])
                tables = symbols[sum(counts) :]
        return set(first_symbols) == {_END_OF_BLOCK}


def _split(data: bytes) -> tuple[list[Segment], bool]:
    """The segments that decide the pixels, and whether the end marker follows them."""
    segments = []
    has_scan = False
    found = _NEXT_MARKER.search(data, 2)
    while found and (marker := found[0][1]) != END:
        if marker == _START:
            raise damaged("it starts twice")
        start = found.end()
        end = start + int.from_bytes(data[start : start + 2], "big")
        segment = Segment(marker, data[start + 2 : end])
        found = _NEXT_MARKER.search(data, end)
        gap = data[end : found.start() if found else None].rstrip(b"\xff")
        if marker == _SCAN:
            has_scan = True
            segment.scan = gap
            segment.followed_by = found[0][1] if found else END
        elif has_scan and len(gap.strip(b"\0")) > _MOST_JUNK:
            raise damaged("a scan has lost its header")
        if marker == _JFIF and segment.header.startswith(b"JFIF"):
            segments.append(Segment(marker, _PLAIN_JFIF))
        elif marker < _JFIF or marker == _ADOBE:  # the other markers from JFIF's on are metadata
            segments.append(segment)
    return segments, found is not None
