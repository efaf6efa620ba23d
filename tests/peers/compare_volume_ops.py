"""Compares `foveal op` with PyTorch on seeded volumes: resize, crop, pad, clamp, standardize and channel_mix.

Usage: python tests/peers/compare_volume_ops.py build/bin/foveal openmp
Needs numpy and torch. Exits with 1 if any case differs.
"""

import sys
from typing import Any

import numpy as np
import torch
from harness import Array, Foveal, Scoreboard, argument_parser
from torch.nn import functional


class Trial:
    """One NCDHW volume, which Foveal is given with channels first or last. PyTorch computes in f64."""

    def __init__(self, foveal: Foveal, board: Scoreboard, seed: int) -> None:
        self.foveal, self.board = foveal, board
        self.random = random = np.random.default_rng(seed)
        shape = [*random.integers(1, 4, 2), *random.integers(2, 30, 3)]
        dtype = np.dtype(random.choice(["u1", "i2", "u2", "f4"]))
        if dtype.kind == "f":
            self.array = random.normal(size=shape).astype(dtype)
        else:
            self.array = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
        self.exact = torch.from_numpy(self.array.astype(np.float64))
        self.layout = str(random.choice(["NCDHW", "NDHWC"]))
        self.name = f"seed {seed}, {dtype} {self.array.shape} as {self.layout}"

    def check(self, title: str, expected: Any, tolerance: float, op: str, **values: Any) -> None:
        place = self.layout.index("C")
        given = np.ascontiguousarray(np.moveaxis(self.array, 1, place))
        actual: Array = np.moveaxis(self.foveal.op(op, given, self.layout, **values)[0], place, 1)
        self.board.compare(title, f"{self.name}, {values}", actual, expected.numpy(), tolerance)


def compare_resize(trial: Trial) -> None:
    size = trial.random.integers(1, 40, 3).tolist()
    # An integer is the nearest to a sum in f32.
    kind, tolerance = ("floats", 2e-6) if trial.array.dtype.kind == "f" else ("integers", 0.52)
    linear = functional.interpolate(trial.exact, size, mode="trilinear")
    trial.check(f"resize, trilinear, {kind}", linear, tolerance, "resize", size=size)

    # PyTorch's area is the exact mean only at whole factors.
    parts = [
        length // min(f for f in (2, 3, 5, length) if length % f == 0) for length in trial.array.shape[2:]
    ]
    area = functional.interpolate(trial.exact, parts, mode="area")
    trial.check(f"resize, area, {kind}", area, tolerance, "resize", size=parts, interpolation="area")

    # At these sizes no centre lies on an edge.
    size = [2 * (length & -length) * int(trial.random.integers(1, 4)) for length in trial.array.shape[2:]]
    nearest = functional.interpolate(trial.exact, size, mode="nearest-exact")
    trial.check("resize, nearest", nearest, 0, "resize", size=size, interpolation="nearest")


def compare_boxes(trial: Trial) -> None:
    pads = trial.random.integers(0, 4, 6).tolist()
    padded = functional.pad(trial.exact, [pads[i] for i in (2, 5, 1, 4, 0, 3)], value=7)
    trial.check("pad", padded, 0, "pad", pad=pads, fill=7)
    lengths = np.array(trial.array.shape[2:])
    start = trial.random.integers(0, lengths)
    size = trial.random.integers(1, lengths - start + 1)
    box = trial.exact[(..., *(slice(first, first + count) for first, count in zip(start, size, strict=True)))]
    trial.check("crop", box, 0, "crop", start=start.tolist(), size=size.tolist())


def compare_values(trial: Trial) -> None:
    trial.check("clamp", trial.exact.clamp(-1, 200), 0, "clamp", min=-1, max=200)
    whole = functional.group_norm(trial.exact, 1, eps=1e-300)
    trial.check("standardize", whole, 3e-7, "standardize")
    channels = functional.instance_norm(trial.exact, eps=1e-300)
    trial.check("standardize, per channel", channels, 3e-7, "standardize", per_channel=True)

    outputs = int(trial.random.integers(1, 6))
    matrix = trial.random.uniform(-1, 1, (outputs, trial.array.shape[1])) / float(trial.exact.abs().max())
    offset = trial.random.uniform(-1, 1, outputs)
    weights = torch.from_numpy(matrix)[..., None, None, None]
    mixed = functional.conv3d(trial.exact, weights, torch.from_numpy(offset))
    trial.check("channel_mix", mixed, 1e-6, "channel_mix", matrix=matrix.tolist(), offset=offset.tolist())


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--cases", type=int, default=40, help="how many seeds to try for each op")
    arguments = parser.parse_args()
    foveal, board = Foveal(arguments.foveal, arguments.backend), Scoreboard()
    for compare in (compare_resize, compare_boxes, compare_values):
        board.try_seeds(
            compare.__name__, arguments.cases, lambda seed, own=compare: own(Trial(foveal, board, seed))
        )
    print(f"PyTorch {torch.__version__}\n")
    return board.report()


if __name__ == "__main__":
    sys.exit(main())
