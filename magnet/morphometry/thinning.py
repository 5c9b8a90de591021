"""Guo and Hall's thinning (1989), which leaves a mask's centrelines."""

from typing import NamedTuple

import numpy as np

# East, then anticlockwise, as (row, column). A neighbourhood's code has a bit for each.
AROUND = ((0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1))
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
    offsets = np.array([row * width + column for row, column in AROUND])
    rules = _rules()
    is_listed = np.zeros(len(pixels), bool)

    vessel = np.flatnonzero(pixels.view(bool))
    waiting = vessel[_codes(pixels, vessel, offsets) != _SURROUNDED]
    owed_a_turn = waiting  # a pixel needs both rules after each change around it
    turn = 0
    while waiting.size:
        goes = rules[turn % 2][_codes(pixels, waiting, offsets)]
        removed = waiting[goes]
        pixels[removed] = 0
        beside = _each_once([removed + offset for offset in offsets], pixels, is_listed)
        waiting = _each_once([owed_a_turn, beside], pixels, is_listed)
        owed_a_turn = beside
        turn += 1
    rows, columns = np.divmod(np.flatnonzero(pixels.view(bool)), width)
    return rows - 1, columns - 1


def _codes(pixels: np.ndarray, places: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    first = offsets.min()
    corners = places + first  # so that each neighbour is the same index into a later part
    codes = np.zeros(len(places), np.uint8)
    for bit, offset in enumerate(offsets):
        codes |= pixels[offset - first :].take(corners) << bit
    return codes


def _each_once(groups: list[np.ndarray], pixels: np.ndarray, is_listed: np.ndarray) -> np.ndarray:
    """The groups' places that are still vessel. No group repeats a place within itself.

    `is_listed` is all false, and is left so.
    """
    listed = []
    for places in groups:
        new = places[pixels.view(bool).take(places) & ~is_listed.take(places)]
        is_listed[new] = True
        listed.append(new)
    together = np.concatenate(listed)
    is_listed[together] = False
    return together


def _rules() -> _Rules:
    codes = np.arange(_SURROUNDED + 1)
    around = np.array([codes >> bit & 1 for bit in range(len(AROUND))], bool)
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
