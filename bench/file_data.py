"""Draws the folders of the sweep: images and volumes that compress about as real ones do."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

# The least and most bytes of an array. A large one is alone, and as large as its format's speed allows.
SIZES = {"tiny": (16, 4e3), "small": (2e4, 3e5), "medium": (5e5, 6e6), "mixed": (16, 6e6), "large": (1, 1)}
DISTINCT = 5  # a folder's further files are links to these


@dataclass(frozen=True)
class Folder:
    size: str
    shapes: list[tuple[int, ...]]
    dtypes: list[str]
    is_mask: bool
    count: int

    def __str__(self) -> str:
        first = f"{np.dtype(self.dtypes[0])} {'x'.join(map(str, self.shapes[0]))}"
        return f"{self.count} {'mixed' if self.size == 'mixed' else first}{', masks' if self.is_mask else ''}"


def draw_folder(
    random: Any, kinds: list[tuple[str, int]], speed: float, overhead: float, seconds: float, size: str
) -> Folder:
    """About `seconds` of work for one core, where each file also costs `overhead`."""

    def draw_array() -> tuple[tuple[int, ...], str]:
        dtype, channels = kinds[random.integers(len(kinds))]
        bounds = (speed * seconds / 2, speed * seconds) if size == "large" else SIZES[size]
        cells = (
            min(np.exp(random.uniform(*np.log(bounds))), 1e9) / np.dtype(dtype).itemsize / max(channels, 1)
        )
        stretch = np.exp(random.uniform(-0.5, 0.5, 2 if channels else 3))
        sides = stretch * (cells / stretch.prod()) ** (1 / len(stretch))
        return (*(max(int(side), 2) for side in sides), *([channels] if channels > 1 else [])), dtype

    arrays = [draw_array() for _ in range(DISTINCT if size == "mixed" else 1)]
    mean = np.mean([np.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in arrays])
    count = 1 if size == "large" else max(round(seconds / (mean / speed + overhead)), len(arrays), 2)
    return Folder(
        size, [array[0] for array in arrays], [array[1] for array in arrays], random.random() < 0.2, count
    )


def make_array(random: Any, shape: tuple[int, ...], dtype: str, is_mask: bool) -> Any:
    """Shapes at several scales under a sensor's noise, or else a few flat regions."""
    rows, columns, channels = (shape[0], shape[1], shape[2]) if shape[2:] in [(3,), (4,)] else (
        int(np.prod(shape[:-1])), shape[-1], 1)  # fmt: skip
    height = min(
        rows, 2_000_000 // (columns * channels) + 1
    )  # further rows repeat these, out of zlib's sight
    field = np.zeros((height, columns, channels), np.float32)
    for scale in [150] if is_mask else [150, 30, 6]:
        coarse = random.standard_normal((height // scale + 2, columns // scale + 2, channels), np.float32)
        coarse = coarse[..., :1] + coarse / 4
        field += cv2.resize(coarse, (columns, height)).reshape(field.shape) * (scale / 150) ** 0.6
    if is_mask:
        field = np.rint(2 * field).clip(0) * 20
    else:
        field = (field + 3) * 42 + 2 * random.standard_normal(field.shape, np.float32)
        field = field.clip(0, 255) * (1 if dtype == "u1" else 8)
    return np.resize(field.astype(dtype), shape)
