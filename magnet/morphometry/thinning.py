"""Guo and Hall's thinning (1989), which leaves a mask's centrelines."""

from typing import NamedTuple

import numpy as np

# East, then anticlockwise, as (row, column). A neighbourhood's code has a bit for each.
_AROUND = ((0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1))
_SURROUNDED = 0b11111111


class _Rules(NamedTuple):
    """By a neighbourhood's code, whether its centre goes. The two take turns."""

    even: np.ndarray
    odd: np.ndarray


def thin(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the centrelines' pixels.

    Only pixels beside a change are looked at again, so the work follows the vessels' area.
    """
    width = mask.shape[1] + 2
    pixels = np.pad(mask, 1).view(np.uint8).ravel()  # a pixel is known by its place in this
    offsets = np.array([row * width + column for row, column in _AROUND])
    rules = _rules()
    scratch = np.empty(len(pixels), np.int32)

    vessel = np.flatnonzero(pixels.view(bool))
    waiting = vessel[_codes(pixels, vessel, offsets) != _SURROUNDED]
    owed_a_turn = waiting  # a pixel needs both rules after each change around it
    turn = 0
    while waiting.size:
        goes = rules[turn % 2][_codes(pixels, waiting, offsets)]
        removed = waiting[goes]
        pixels[removed] = 0
        beside = (removed[:, None] + offsets).ravel()
        beside = beside[pixels[beside] > 0]
        still_there = owed_a_turn[pixels[owed_a_turn] > 0]
        waiting = _without_repeats(np.concatenate([still_there, beside]), scratch)
        owed_a_turn = beside
        turn += 1
    rows, columns = np.divmod(np.flatnonzero(pixels.view(bool)), width)
    return rows - 1, columns - 1


def _codes(pixels: np.ndarray, places: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    codes = np.zeros(len(places), np.uint8)
    for bit, offset in enumerate(offsets):
        codes |= pixels[places + offset] << bit
    return codes


def _without_repeats(places: np.ndarray, scratch: np.ndarray) -> np.ndarray:
    """Of the repeats of one place, only the last to write there reads its own number back."""
    numbers = np.arange(len(places))
    scratch[places] = numbers
    return places[scratch[places] == numbers]


def _rules() -> _Rules:
    codes = np.arange(_SURROUNDED + 1)
    around = np.array([codes >> bit & 1 for bit in range(len(_AROUND))], bool)
    east, north_east, north, north_west, west, south_west, south, south_east = around
    sides = around[::2]
    corners = around[1::2]
    next_sides = np.roll(sides, -1, 0)

    joins_one_piece = (~sides & (corners | next_sides)).sum(0) == 1
    neighbours = np.minimum((sides | corners).sum(0), (corners | next_sides).sum(0))
    is_spare = joins_one_piece & (neighbours >= 2) & (neighbours <= 3)
    held_from_the_east = east & (north_east | north | ~south_east)
    held_from_the_west = west & (south_west | south | ~north_west)
    return _Rules(even=is_spare & ~held_from_the_east, odd=is_spare & ~held_from_the_west)
