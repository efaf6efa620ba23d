"""Seeded inputs for the rows with `candidates`: boxes that cluster around objects, as a detector's do."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from rows import Row

Array = NDArray[Any]

ANCHORS = (10, 13, 16, 30, 33, 23)
RATIO = 8
CANDIDATES_AN_OBJECT = 15
SIDE = 640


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


def nms(random: np.random.Generator, row: Row) -> list[Array]:
    centres, sizes, labels, best = clusters(random, row, row.shape[2])
    scores = random.random(row.shape, np.float32) * 0.1
    np.put_along_axis(scores, labels[..., None], best[..., None], 2)
    return [np.concatenate([centres - sizes / 2, centres + sizes / 2], 2), scores]


def detect_v8(random: np.random.Generator, row: Row) -> list[Array]:
    count, channels, entries = row.shape
    centres, sizes, labels, best = clusters(random, row, channels - 4)
    output = random.random(row.shape, np.float32) * 0.1
    for image in range(count):
        places = random.choice(entries, row.candidates, replace=False)
        output[image, :4][:, places] = np.concatenate([centres[image], sizes[image]], 1).T
        output[image, 4 + labels[image], places] = best[image]
    return [output]


def detect(random: np.random.Generator, row: Row) -> list[Array]:
    """A candidate takes the cell of its centre, so a few overwrite each other."""
    count, channels, rows, columns = row.shape
    anchors = np.reshape(ANCHORS, (-1, 2))
    centres, sizes, labels, best = clusters(random, row, channels // len(anchors) - 5)
    head = random.random((count, len(anchors), channels // len(anchors), rows, columns), np.float32) * 3 - 6
    image = np.arange(count)[:, None]
    anchor = random.integers(0, len(anchors), best.shape)
    cells, within = np.divmod(centres / RATIO, 1)
    x, y = cells.astype(int).transpose(2, 0, 1)
    values = [logit(within.clip(0.01, 0.99)), np.log(sizes / anchors[anchor]), logit(best)[..., None]]
    head[image, anchor, :5, y, x] = np.concatenate(values, 2)
    head[image, anchor, 5 + labels, y, x] = 5
    return [head.reshape(row.shape)]


def inputs(row: Row) -> list[Array]:
    make = {"nms": nms, "detect": detect, "detect_v8": detect_v8}[row.stem]
    return [array.astype(np.float32) for array in make(np.random.default_rng(0), row)]
