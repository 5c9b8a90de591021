"""The shapes of vessels in a mask."""
