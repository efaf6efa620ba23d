"""Post-processing in PyTorch with torchvision's NMS. Each function is named after a row's job."""

from collections.abc import Callable
from typing import Any

import torch
from detection_data import ANCHORS, RATIO
from peer_case import Case, Form, Forms
from torchvision.ops import batched_nms

SCORE_THRESHOLD, IOU_THRESHOLD, MAX_DETECTIONS = 0.25, 0.45, 300

# From a slice of the batch to its candidates: their images within the slice, corners, scores and classes.
Finder = Callable[[slice], tuple[Any, Any, Any, Any]]


def forms(case: Case, find: Finder, classes: int) -> Forms:
    def one_image(number: int) -> Any:
        _, boxes, scores, labels = find(slice(number, number + 1))
        kept = batched_nms(boxes, scores, labels, IOU_THRESHOLD)[:MAX_DETECTIONS]
        return boxes[kept], scores[kept], labels[kept]

    def image_by_image() -> Any:
        images, *candidates = find(slice(None))
        counts = torch.bincount(images, minlength=len(case.samples)).tolist()
        parts = zip(*(values.split(counts) for values in candidates), strict=True)
        return [batched_nms(*part, IOU_THRESHOLD)[:MAX_DETECTIONS] for part in parts]

    def at_once() -> Any:
        """Spared the splitting of the result by image."""
        images, boxes, scores, labels = find(slice(None))
        return batched_nms(boxes, scores, images * classes + labels, IOU_THRESHOLD)

    yield Form("torchvision", "image by image", image_by_image)
    yield Form("torchvision", "at once", at_once)
    if not case.gpu:
        yield Form("torchvision", "by samples", case.in_threads(one_image))


def corners(centres: Any, sizes: Any) -> Any:
    return torch.cat([centres - sizes / 2, centres + sizes / 2], 1)


def nms(case: Case) -> Forms:
    boxes, scores = case.inputs

    def find(part: slice) -> tuple[Any, Any, Any, Any]:
        image, entry, label = (scores[part] > SCORE_THRESHOLD).nonzero(as_tuple=True)
        return image, boxes[part][image, entry], scores[part][image, entry, label], label

    return forms(case, find, scores.shape[2])


def detect_v8(case: Case) -> Forms:
    def find(part: slice) -> tuple[Any, Any, Any, Any]:
        output = case.inputs[0][part]
        image, entry = (output[:, 4:].amax(1) > SCORE_THRESHOLD).nonzero(as_tuple=True)
        rows = output[image, :, entry]
        at, label = (rows[:, 4:] > SCORE_THRESHOLD).nonzero(as_tuple=True)
        return image[at], corners(rows[at, :2], rows[at, 2:4]), rows[at, 4 + label], label

    return forms(case, find, case.row.shape[1] - 4)


def detect(case: Case) -> Forms:
    """Tests objectness first, and decodes only what passes."""
    anchors = case.constant(ANCHORS).view(-1, 2)
    heads = case.inputs[0].unflatten(1, (len(anchors), -1))

    def find(part: slice) -> tuple[Any, Any, Any, Any]:
        image, anchor, y, x = (heads[part][:, :, 4].sigmoid() > SCORE_THRESHOLD).nonzero(as_tuple=True)
        logits = heads[part][image, anchor, :, y, x]
        rows = logits.sigmoid()
        boxes = corners(
            (rows[:, :2] + torch.stack([x, y], 1)) * RATIO, logits[:, 2:4].exp() * anchors[anchor]
        )
        scores = rows[:, 5:] * rows[:, 4:5]
        at, label = (scores > SCORE_THRESHOLD).nonzero(as_tuple=True)
        return image[at], boxes[at].clamp(0, heads.shape[4] * RATIO - 1), scores[at, label], label

    return forms(case, find, heads.shape[2] - 5)
