"""The constants of the search for the field of view, for the host and the frame pipeline alike.

docs/design.md states the algorithm. Levels are of 8-bit pixels, and lengths are in the thumbnail's
pixels.
"""

import numpy as np

THUMBNAIL = 256  # square whatever the frame's shape, so that a graph's shapes are fixed
FULL_LEVEL = 255  # the highest level, and so the most by which two can differ

# The surround.
CORNER = 3  # side of the corner squares that show the surround's colour
DARK = 64  # a surround is black below this level, and pale from it
WHITE = 235  # a colour is white when every channel reaches this level
NEUTRAL = 25  # a surround's channels differ by no more than this, and nor do its pixels
SPARSE = 8  # stride of the pixels that show how common a colour is
OPENING = 5  # anything thinner, such as text, is dropped

# Doubts that a corner shows the surround, in levels. The least doubted corner is taken.
NO_WITNESS = FULL_LEVEL  # added to a corner's gap to itself or to white, which vouch for nothing
DOUBT_PER_LEVEL = 0.05  # where a bright bar covers two corners, the other two are the surround
DOUBT_IF_RARE = 500  # a bar or a mark can outvote one dark corner, but covers less of the frame
DOUBT_IF_WHITE = 1000  # white may be a bar beside a surround of another shade, so it comes last

# The circle.
EDGE_SHARES = (0.1, 0.25, 0.45)  # thresholds: a dim rim needs the first, a glow around it the last
LEAST_THRESHOLD = 2  # a contrast no higher than this is noise
EDGE_STRIDE = 2  # every other row and column gives points enough
LEAST_POINTS = 16  # fewer edge points than this show no circle
TRIPLES = np.random.RandomState(0).rand(160, 3)  # this generator's stream never changes
TOLERANCE = 1.5  # how far from a circle its rim points may lie
REFITS = 3  # rounds of least squares, each on the rim points of the one before
LEAST_SUPPORT = 0.3  # with no more of the edge points on it, a circle is chance
CLEAR_SUPPORT = 0.65  # with more of them on it, no higher threshold is needed
REACH = 3  # an edge is complete within this distance
RIM_RATIO = 2  # inside a rim is this many times as bright as outside, unlike under vignetting
RIM_MARGIN = 2  # and brighter by this much again, so that noise on black is no rim
RIM_SHRINK = 0.994  # of the radius; keeps the blurred rim out of the disc
LEAST_LIGHT = 0.5  # of all contrast; a round lesion or an optic disc holds less than this

# The box.
LEAST_CHORD = 0.25  # of the longest; those near the tips are too short to show a cut
CUT_RATIO = 2  # past a cut, a line is this many times as bright as any before it
CUT_MARGIN = 0.15  # and brighter again by this share of the brightest line, unlike at a dim rim
LIT = 0.75  # a cut ends at the first line with this share of the light beyond it
SLACK = 3  # the rough box is within this distance of its true place
