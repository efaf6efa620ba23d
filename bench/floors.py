"""The part of a row's input that its result does not depend on, which the floor leaves out."""

import math
import random
from typing import Any

import numpy as np
from numpy.typing import NDArray
from recipes import Action, Crop, Flip, Pad, Resize, Size, Window, recipe
from rows import ITEM_BYTES, Result, Row

Mask = NDArray[Any]  # along one axis: whether each place is needed

SECTOR_BYTES = 32  # no memory delivers less


def covered(first: NDArray[Any], end: NDArray[Any], length: int) -> Mask:
    """The places in any of the ranges from `first` up to `end`."""
    opened, closed = (
        np.bincount(at.clip(0, length).astype(int), minlength=length + 1) for at in (first, end)
    )
    return np.cumsum(opened - closed)[:length] > 0


def taps(action: Resize, axis: int, needed: Mask) -> Mask:
    length = action.source[axis]
    factor = length / action.size[axis]
    centres = (np.flatnonzero(needed) + 0.5) * factor
    if action.interpolation == "nearest":
        return covered(np.floor(centres), np.floor(centres) + 1, length)
    if action.interpolation == "area":
        return covered(np.floor(centres - factor / 2), np.ceil(centres + factor / 2), length)
    reach = (2 if action.interpolation == "cubic" else 1) * (max(1, factor) if action.antialias else 1)
    return covered(np.floor(centres - 0.5 - reach) + 1, np.ceil(centres - 0.5 + reach), length)


def before(action: Action, axis: int, letter: str, needed: Mask) -> Mask:
    """What the action needs of its input."""
    match action:
        case Crop():
            return np.pad(
                needed, (action.start[axis], action.source[axis] - action.start[axis] - len(needed))
            )
        case Pad():
            return needed[action.before[axis] : len(needed) - action.after[axis]]
        case Flip() if letter in action.axes:
            return needed[::-1]
        case Resize():
            return taps(action, axis, needed)
    return needed


def image_masks(row: Row, size: Size, draws: random.Random) -> list[Mask]:
    made = recipe(row, size, draws)
    masks: list[Mask] = [np.ones(length, bool) for length in made.size]
    for action in reversed(made.actions):
        masks = [before(action, axis, row.axes[axis], mask) for axis, mask in enumerate(masks)]
    return masks


def pooling_mask(window: Window, length: int) -> Mask:
    starts = np.arange(window.count(length)) * window.stride - window.pad
    places = (starts[:, None] + np.arange(window.kernel) * window.dilation).ravel()
    return covered(places, places + 1, length)


def needed_share(row: Row, masks: list[Mask]) -> float:
    pixel_bytes = ITEM_BYTES[row.dtype] * (row.extent("C") if row.layout.endswith("C") else 1)
    sectors = np.arange(len(masks[-1])) * pixel_bytes // SECTOR_BYTES
    along_rows = np.isin(sectors, sectors[masks[-1]])
    return math.prod(float(mask.mean()) for mask in [*masks[:-1], along_rows])


def detection_share(row: Row) -> float:
    """Every score must be read, or every objectness if there is one. The candidates' own values are few."""
    first = row.steps[0]
    if first["op"] == "nms":
        return 1
    if first["op"] == "yolo_box":
        return float(1 / (5 + first["class_num"]))
    if first["format"] == "v8":
        return 1 - 4 / row.shape[1]
    return min(1, SECTOR_BYTES / (row.shape[2] * ITEM_BYTES[row.dtype]))


def unread_bytes(result: Result) -> float:
    row = result.row
    if row.kind == "detect":  # the list of detections is counted at its capacity, but mostly not written
        return float(result.report["bytes"] - row.input_bytes * detection_share(row))
    window = Window.of(row.steps[0]) if row.kind == "pool" else None
    if row.kind != "image" and not window:
        return 0
    draws = random.Random(0)
    sizes = [(*row.size[:-2], *size) for size in result.sizes]
    if not sizes:
        sizes = [row.size] * (row.extent("N") if any("random" in step["op"] for step in row.steps) else 1)
    pixels = 0.0
    for size in sizes:
        masks = [pooling_mask(window, length) for length in size] if window else image_masks(row, size, draws)
        pixels += math.prod(size) * (1 - needed_share(row, masks))
    return pixels * row.extent("N") / len(sizes) * row.extent("C") * ITEM_BYTES[row.dtype]
