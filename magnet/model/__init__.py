"""What a model is and how it is stored: spec, manifest, bundle, flags and parity. No torch."""
