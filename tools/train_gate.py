"""Trains the network behind the `not_retina` flag, and installs it. It needs scikit-image.

python tools/train_gate.py DATA...
"""

import json
from pathlib import Path

import click
import gate_pictures
import numpy as np
import torch
from safetensors.torch import save_file
from torch.nn import functional as F

from magnet.export.tracing import to_onnx
from magnet.files import sha256
from magnet.io.datasets import open_dataset
from magnet.model.gate import GATE, GATE_SIDE
from magnet.model.spec import Preprocessing
from magnet.network.folding import fold
from magnet.network.gate import gate_network
from magnet.runtime.gate import gate_input
from magnet.runtime.preprocess import prepare
from magnet.training.sampling import load_square

_PICTURES = 11_000
_STEPS = 5000
_BATCH = 40


@click.command()
@click.argument("data", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def train_gate(data: tuple[Path, ...]) -> None:
    """The retinas are DATA's training parts."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    photos = gate_pictures.sample_pictures()
    samples = [sample for folder in data for sample in open_dataset(folder).part("train")]
    squares = (load_square(sample, gate_pictures.SIDE, 16)[0] for sample in samples)
    fields = [(s[:3] * (s[3] > 127)).permute(1, 2, 0).contiguous().numpy() for s in squares]
    labels = torch.arange(_PICTURES) % 2 == 0
    images = torch.empty(_PICTURES, 1, GATE_SIDE, GATE_SIDE, dtype=torch.float16)
    for index, is_retina in enumerate(labels):
        frame = (
            gate_pictures.retina(fields, rng)
            if is_retina
            else gate_pictures.no_retina(fields, photos, rng)
        )
        working = prepare(frame, Preprocessing(int(rng.integers(320, 480)))).image
        images[index, 0] = torch.from_numpy(gate_input(working))

    network = gate_network().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=_STEPS)
    for step in range(_STEPS):
        chosen = torch.randint(_PICTURES, (_BATCH,))
        batch = images[chosen].float().rot90(step % 4, (2, 3)).flip([3] * (step // 4 % 2))
        batch = batch.clamp_min(0) ** torch.exp(0.15 * torch.randn(_BATCH, 1, 1, 1))
        logits = network(batch).flatten()
        loss = F.binary_cross_entropy_with_logits(logits, 0.01 + 0.98 * labels[chosen])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()

    weights = {name: value.contiguous() for name, value in network.state_dict().items()}
    save_file(weights, GATE.with_suffix(".safetensors"))
    graph = to_onnx(fold(network), torch.zeros(1, 1, GATE_SIDE, GATE_SIDE), "image", ["retina"])
    GATE.with_suffix(".onnx").write_bytes(graph.SerializeToString())
    files = [GATE.with_suffix(suffix) for suffix in (".onnx", ".safetensors")]
    checksums = {path.name: sha256(path.read_bytes()) for path in files}
    GATE.with_suffix(".json").write_text(json.dumps(checksums, indent=1) + "\n")
    click.echo(f"last loss {loss.item():.3f}; written to {GATE.parent}")


if __name__ == "__main__":
    train_gate()
