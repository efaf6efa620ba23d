"""Seeded inputs for the rows with `candidates`: boxes that cluster around objects, as a detector's do."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from recipes import listed
from rows import Row

Array = NDArray[Any]

CANDIDATES_AN_OBJECT = 15
SIDE = 640


@dataclass
class Limits:
    """Those of a row's last step, `nms`. A box has one class here, so `multi_label` changes nothing."""

    iou_threshold: float = 0.45
    score_threshold: float = 0.25
    max_detections: int = 300
    class_agnostic: bool = False

    @staticmethod
    def of(row: Row) -> "Limits":
        return Limits(
            **{key: value for key, value in row.steps[-1].items() if key not in ("op", "multi_label")}
        )


def clusters(random: np.random.Generator, row: Row, classes: int) -> tuple[Array, Array, Array, Array]:
    """The centres and sizes [N, candidates, 2], and the classes and scores [N, candidates]."""
    shape = (row.shape[0], row.candidates)
    objects = (row.shape[0], max(1, row.candidates // CANDIDATES_AN_OBJECT))
    owner = (np.arange(shape[0])[:, None], random.integers(0, objects[1], shape))
    sizes = random.uniform(30, 200, (*objects, 2))[owner]
    centres = random.uniform(40, SIDE - 40, (*objects, 2))[owner] + sizes * random.normal(
        0, 0.08, sizes.shape
    )
    sizes = sizes * random.lognormal(0, 0.1, sizes.shape)
    labels = random.integers(0, classes, objects)[owner]
    return centres.clip(1, SIDE - 1), sizes, labels, random.uniform(0.3, 0.99, shape)


def logit(probability: Array) -> Array:
    return np.asarray(np.log(probability / (1 - probability)))


def entries(random: np.random.Generator, row: Row, count: int, classes: int) -> tuple[Array, Array]:
    """Centres and sizes [N, count, 4] and scores [N, count, classes], with candidates at random places."""
    centres, sizes, labels, best = clusters(random, row, classes)
    boxes = random.random((row.shape[0], count, 4), np.float32) * SIDE
    scores = random.random((row.shape[0], count, classes), np.float32)
    scores *= 0.1
    for image in range(row.shape[0]):
        places = random.choice(count, row.candidates, replace=False)
        boxes[image, places] = np.concatenate([centres[image], sizes[image]], 1)
        scores[image, places, labels[image]] = best[image]
    return boxes, scores


def nms(random: np.random.Generator, row: Row) -> list[Array]:
    boxes, scores = entries(random, row, *row.shape[1:])
    centres, sizes = boxes[..., :2], boxes[..., 2:]
    return [np.concatenate([centres - sizes / 2, centres + sizes / 2], 2), scores]


def yolo_decode(random: np.random.Generator, row: Row) -> list[Array]:
    if row.steps[0]["format"] == "v8":
        boxes, scores = entries(random, row, row.shape[2], row.shape[1] - 4)
        return [np.concatenate([boxes, scores], 2).transpose(0, 2, 1)]
    boxes, scores = entries(random, row, row.shape[1], row.shape[2] - 5)
    objectness = scores.max(2, keepdims=True)
    return [np.concatenate([boxes, objectness, np.where(scores > 0.2, 1, scores)], 2)]


def yolo_box(random: np.random.Generator, row: Row) -> list[Array]:
    """A candidate takes the cell of its centre in one of the heads, so a few overwrite each other."""
    step = row.steps[0]
    ratios = listed(step["downsample_ratio"])
    centres, sizes, labels, best = clusters(random, row, step["class_num"])
    heads: list[Array] = []
    for number, (count, channels, rows, columns) in enumerate(row.shapes):
        own = slice(number, None, len(ratios))
        anchors = np.reshape(step["anchors"], (len(ratios), -1, 2))[number]
        head = (
            random.random((count, len(anchors), channels // len(anchors), rows, columns), np.float32) * 3 - 6
        )
        image = np.arange(count)[:, None]
        anchor = random.integers(0, len(anchors), best[:, own].shape)
        cells_a_pixel = np.array([columns, rows]) / SIDE
        cells, within = np.divmod(centres[:, own] * cells_a_pixel, 1)
        x, y = cells.astype(int).transpose(2, 0, 1)
        growth = np.log(sizes[:, own] * cells_a_pixel * ratios[number] / anchors[anchor])
        values = [logit(within.clip(0.01, 0.99)), growth, logit(best[:, own])[..., None]]
        head[image, anchor, :5, y, x] = np.concatenate(values, 2)
        head[image, anchor, 5 + labels[:, own], y, x] = 5
        heads.append(head.reshape(count, channels, rows, columns))
    return heads


def inputs(row: Row) -> list[Array]:
    make = {"nms": nms, "yolo_box": yolo_box, "yolo_decode": yolo_decode}[row.steps[0]["op"]]
    dtype = {"f16": np.float16, "f32": np.float32}[row.dtype]
    return [np.ascontiguousarray(array, dtype) for array in make(np.random.default_rng(0), row)]
