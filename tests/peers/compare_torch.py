"""Compares `foveal op` with PyTorch on seeded cases of flip, max_pool and avg_pool.

Usage: python tests/peers/compare_torch.py build/bin/foveal openmp
Needs numpy and torch. Exits with 1 if any case differs.
"""

import sys
from functools import partial
from typing import Any

import numpy as np
import torch
from harness import Array, Foveal, Scoreboard, argument_parser
from torch.nn import functional

Random = np.random.Generator


def random_array(random: Random, shape: list[int], dtype: str) -> Array:
    """Half of the arrays have so few values that most windows hold a tie."""
    if random.integers(2):
        return random.integers(0, 4, shape).astype(dtype)
    if np.issubdtype(dtype, np.integer):
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return random.normal(size=shape).astype(dtype)


def compare_flip(foveal: Foveal, board: Scoreboard, seed: int) -> None:
    random = np.random.default_rng(seed)
    rank = int(random.integers(1, 9))
    shape = random.integers(1, 2 + round(3000 ** (1 / rank)), rank).tolist()
    shape[random.integers(rank)] *= int(random.integers(1, 20))
    array = random_array(random, shape, random.choice(["u1", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]))
    axes = [axis - rank * int(random.integers(2)) for axis in range(rank) if random.integers(2)]
    (actual,) = foveal.op("flip", array, axes=axes)
    case = f"seed {seed}, {array.dtype} {shape}, axes {axes}"
    board.compare("flip", case, actual, torch.from_numpy(array).flip(axes).numpy())


def random_window(random: Random, dtypes: list[str], dilates: bool) -> tuple[Array, str, dict[str, Any]]:
    """An input with channels first, the layout to give it to Foveal in, and a window that PyTorch takes."""
    rank = int(random.integers(1, 4))
    kernel = random.integers(1, 5, rank)
    window = {
        "kernel": kernel.tolist(),
        "stride": random.integers(1, 4, rank).tolist(),
        "pad": random.integers(0, kernel // 2 + 1).tolist(),
        "ceil_mode": bool(random.integers(2)),
    }
    dilation = random.integers(1, 4, rank) if dilates and random.integers(2) else np.ones(rank, int)
    if dilates:
        window["dilation"] = dilation.tolist()
    lengths = (kernel - 1) * dilation + 1 + random.integers(0, (200, 50, 14)[rank - 1], rank)
    shape = [int(random.integers(1, 4)), int(random.choice([1, 3, 5, 8, 32, 37])), *lengths.tolist()]
    axes = "DHW"[-rank:]
    layout = f"N{axes}C" if random.integers(2) else f"NC{axes}"
    return random_array(random, shape, random.choice(dtypes)), layout, window


def pool(foveal: Foveal, op: str, array: Array, layout: str, outputs: int, **window: Any) -> list[Array]:
    """Takes and gives channels first, whatever the layout."""
    place = layout.index("C")
    results = foveal.op(op, np.ascontiguousarray(np.moveaxis(array, 1, place)), layout, outputs, **window)
    return [np.moveaxis(result, place, 1) for result in results]


def torch_pool(op: str, array: Array, window: dict[str, Any], **options: Any) -> Any:
    """In f64, which holds every input exactly."""
    names = {"kernel": "kernel_size", "pad": "padding"}
    options |= {names.get(key, key): value for key, value in window.items()}
    return getattr(functional, f"{op}{array.ndim - 2}d")(torch.from_numpy(array).double(), **options)


def compare_max_pool(foveal: Foveal, board: Scoreboard, seed: int) -> None:
    random = np.random.default_rng(seed)
    array, layout, window = random_window(random, ["u1", "i1", "i2", "i4", "f2", "f4", "f8"], dilates=True)
    if array.dtype.kind == "f" and random.integers(2):
        for special in (np.nan, np.inf, -np.inf):
            array[random.random(array.shape) < 0.05] = special
    case = f"seed {seed}, {array.dtype} {array.shape} as {layout}, {window}"
    expected = [result.numpy() for result in torch_pool("max_pool", array, window, return_indices=True)]
    values, indices = pool(foveal, "max_pool", array, layout, 2, **window)
    board.compare("max_pool, values", case, values, expected[0])
    board.compare("max_pool, indices", case, indices, expected[1])
    (alone,) = pool(foveal, "max_pool", array, layout, 1, **window)
    board.compare("max_pool without indices", case, alone, expected[0])


def compare_avg_pool(foveal: Foveal, board: Scoreboard, seed: int) -> None:
    random = np.random.default_rng(seed)
    array, layout, window = random_window(random, ["u1", "i2", "f2", "f4", "f8"], dilates=False)
    window["count_include_pad"] = bool(random.integers(2))
    case = f"seed {seed}, {array.dtype} {array.shape} as {layout}, {window}"
    (actual,) = pool(foveal, "avg_pool", array, layout, 1, **window)
    expected = torch_pool("avg_pool", array, window).numpy()
    # f16 is rounded once, at the end; the others are rounded at each of up to 64 additions.
    tolerance = float(np.finfo(actual.dtype).eps) * (1 if actual.dtype == np.float16 else 8)
    largest = max(1, np.abs(array.astype(np.float64)).max())
    title = f"avg_pool to {actual.dtype}, relative to the largest input"
    board.compare(title, case, actual.astype(np.float64) / largest, expected / largest, tolerance)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--cases", type=int, default=200, help="how many seeds to try for each op")
    arguments = parser.parse_args()
    foveal, board = Foveal(arguments.foveal, arguments.backend), Scoreboard()
    for compare in (compare_flip, compare_max_pool, compare_avg_pool):
        board.try_seeds(compare.__name__, arguments.cases, partial(compare, foveal, board))
    print(f"PyTorch {torch.__version__}\n")
    return board.report()


if __name__ == "__main__":
    sys.exit(main())
