"""The decoders of picture files. `magnet.images` is the way in."""
