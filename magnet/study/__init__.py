"""The paper's experiments, behind `magnet study`."""
