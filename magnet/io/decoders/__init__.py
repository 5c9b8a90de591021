"""One decoder for each format of picture file. `magnet.io.images` is the way in."""
