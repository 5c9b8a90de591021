"""`torch.compile` where it works, and eager PyTorch where it does not."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from magnet.errors import installed, warn


def compile_if_possible(*modules: nn.Module) -> None:
    """Fuses the memory-bound blocks. One failure leaves all of the modules eager."""
    compiler = _Compiler()
    if not installed("triton"):  # as on Windows and Jetson
        compiler.give_up("Triton is not installed")
        return
    for module in modules:
        module.forward = compiler.wrap(module.forward)


class _Compiler:
    """Compiling happens at a shape's first call, so only a call shows whether it works."""

    def __init__(self) -> None:
        self._works = True

    def wrap(self, eager: Callable[..., Any]) -> Callable[..., Any]:
        compiled = None

        def forward(*inputs: Any) -> Any:
            nonlocal compiled
            if not self._works:
                return eager(*inputs)
            try:
                compiled = compiled or torch.compile(eager, dynamic=False)
                return compiled(*inputs)
            except Exception as error:  # Dynamo, Inductor and Triton each have their own
                cause = _in_a_line(error)
            outputs = eager(*inputs)  # if this raises too, the compiler was not at fault
            self.give_up(cause)
            return outputs

        return forward

    def give_up(self, cause: str) -> None:
        self._works = False
        warn(f"PyTorch runs eagerly, which is slower, as it cannot compile: {cause}")


def _in_a_line(error: Exception) -> str:
    """Its first paragraph. The others are advice on debugging the compiler."""
    summary, _, _ = str(error).strip().partition("\n\n")
    return " ".join(summary.split()) or type(error).__name__
