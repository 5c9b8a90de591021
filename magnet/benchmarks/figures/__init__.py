"""`magnet bench --gpu-figures`: every figure of a GPU, in one run with a time limit."""
