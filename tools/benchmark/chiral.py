"""Processor time of the chiral layers beside torch's own, on one thread."""

import argparse
import time

import torch
from torch import Tensor, nn

from sgg.chiral import ChiralBatchNorm1d, ChiralConv1d, ChiralLinear, ChiralLSTM
from sgg.core.tables import Table

GROUPING = (6, 6, 5)


def milliseconds(layer: nn.Module, x: Tensor, gradient: Tensor | None) -> float:
    """Forward alone, or with the gradients of the weights and the input."""
    layer.zero_grad()
    x = x.detach().requires_grad_()
    started = time.process_time()
    with torch.set_grad_enabled(gradient is not None):
        output = layer(x)
    if gradient is not None:
        (output[0] if isinstance(output, tuple) else output).backward(gradient)
    return 1000 * (time.process_time() - started)


def row(name: str, ours: nn.Module, plain: nn.Module, *shape: int) -> list[str]:
    """The best of 15 alternating runs. Each layer's output has the shape of its input."""
    sizes = [sum(weight.numel() for weight in layer.parameters()) for layer in (ours, plain)]
    x, cells = torch.randn(shape), [name, f"{sizes[0] / sizes[1]:.2f}"]
    for gradient in (None, torch.randn(shape)):
        runs = [[milliseconds(layer, x, gradient) for layer in (ours, plain)] for _ in range(15)]
        own, theirs = map(min, zip(*runs, strict=True))
        cells += [f"{own:.2f}", f"{theirs / own:.2f}"]
    return cells


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    torch.set_num_threads(1)
    wide, narrow = ([GROUPING] * 2, 30, 30), ([GROUPING] * 2, 6, 6)
    linears = ChiralLinear(1020, 1020, *wide), nn.Linear(1020, 1020)
    small = ChiralLinear(68, 68, [GROUPING] * 2, 2, 2), nn.Linear(68, 68)
    convolutions = ChiralConv1d(1020, 1020, 3, *wide, padding=1), nn.Conv1d(1020, 1020, 3, 1, 1)
    norms = ChiralBatchNorm1d(1020, GROUPING, 30), nn.BatchNorm1d(1020)
    recurrent = ChiralLSTM(204, 204, *narrow), nn.LSTM(204, 204)
    rows = [
        [
            "Layer",
            "Share of the parameters",
            "Forward, ms",
            "Speed-up",
            "With backward, ms",
            "Speed-up",
        ],
        row("Linear, 1020 → 1020, batch 1024", *linears, 1024, 1020),
        row("Linear, 1020 → 1020, batch 1", *linears, 1, 1020),
        row("Linear, 68 → 68, batch 1024", *small, 1024, 68),
        row("Conv1d, 1020 → 1020, kernel 3, 8 × 64 steps", *convolutions, 8, 1020, 64),
        row("BatchNorm1d, 1020, batch 1024, training", *norms, 1024, 1020),
        row("LSTM, 204 → 204, 32 × 50 steps", *recurrent, 50, 32, 204),
    ]
    print(Table(rows).markdown())


if __name__ == "__main__":
    main()
