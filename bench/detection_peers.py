"""Post-processing in PyTorch with torchvision's NMS, for the rows with `candidates`."""

from collections.abc import Callable
from typing import Any

import torch
from detection_data import Limits
from peer_case import Case, Form, Forms
from recipes import listed
from torchvision import ops

# From a slice of the batch to its candidates: their images within the slice, corners, scores and classes.
Candidates = tuple[Any, Any, Any, Any]
Finder = Callable[[slice], Candidates]


def corners(centres: Any, sizes: Any) -> Any:
    return torch.cat([centres - sizes / 2, centres + sizes / 2], 1)


def in_scores(case: Case, threshold: float) -> tuple[Finder, int]:
    boxes, scores = case.inputs

    def find(part: slice) -> Candidates:
        image, entry, label = (scores[part] > threshold).nonzero(as_tuple=True)
        return image, boxes[part][image, entry].float(), scores[part][image, entry, label].float(), label

    return find, scores.shape[2]


def in_predictions(case: Case, threshold: float) -> tuple[Finder, int]:
    """Tests the best score or the objectness first, and decodes only what passes."""
    is_v8 = case.step["format"] == "v8"

    def find(part: slice) -> Candidates:
        output = case.inputs[0][part]
        image, entry = ((output[:, 4:].amax(1) if is_v8 else output[..., 4]) > threshold).nonzero(
            as_tuple=True
        )
        rows = (output[image, :, entry] if is_v8 else output[image, entry]).float()
        scores = rows[:, 4:] if is_v8 else rows[:, 5:] * rows[:, 4:5]
        at, label = (scores > threshold).nonzero(as_tuple=True)
        return image[at], corners(rows[at, :2], rows[at, 2:4]), scores[at, label], label

    return find, case.row.shape[1] - 4 if is_v8 else case.row.shape[2] - 5


def in_heads(case: Case, threshold: float) -> tuple[Finder, int]:
    """Tests objectness first, and decodes only what passes."""
    ratios = listed(case.step["downsample_ratio"])
    anchors = case.constant(case.step["anchors"]).view(len(ratios), -1, 2)
    heads = [head.unflatten(1, (anchors.shape[1], -1)) for head in case.inputs]
    last_pixel = case.constant([heads[0].shape[axis] * ratios[0] - 1 for axis in (4, 3, 4, 3)])
    first_pixel = torch.zeros_like(last_pixel)

    def in_head(head: Any, sizes: Any, ratio: int) -> Candidates:
        image, anchor, y, x = (head[:, :, 4].sigmoid() > threshold).nonzero(as_tuple=True)
        logits = head[image, anchor, :, y, x].float()
        rows = logits.sigmoid()
        boxes = corners((rows[:, :2] + torch.stack([x, y], 1)) * ratio, logits[:, 2:4].exp() * sizes[anchor])
        scores = rows[:, 5:] * rows[:, 4:5]
        at, label = (scores > threshold).nonzero(as_tuple=True)
        return image[at], boxes[at].clamp(first_pixel, last_pixel), scores[at, label], label

    def find(part: slice) -> Candidates:
        found = [in_head(head[part], *own) for head, *own in zip(heads, anchors, ratios, strict=True)]
        if len(found) == 1:
            return found[0]
        images, *others = map(torch.cat, zip(*found, strict=True))
        images, order = images.sort()
        return images, others[0][order], others[1][order], others[2][order]

    return find, case.step["class_num"]


def detect(case: Case) -> Forms:
    limits = Limits.of(case.row)
    finder = {"nms": in_scores, "yolo_decode": in_predictions, "yolo_box": in_heads}[case.step["op"]]
    find, classes = finder(case, limits.score_threshold)

    def kept(boxes: Any, scores: Any, labels: Any) -> Any:
        if limits.class_agnostic:
            return ops.nms(boxes, scores, limits.iou_threshold)[: limits.max_detections]
        return ops.batched_nms(boxes, scores, labels, limits.iou_threshold)[: limits.max_detections]

    def one_image(number: int) -> Any:
        _, boxes, scores, labels = find(slice(number, number + 1))
        places = kept(boxes, scores, labels)
        return boxes[places], scores[places], labels[places]

    def image_by_image() -> Any:
        images, *candidates = find(slice(None))
        counts = torch.bincount(images, minlength=len(case.samples)).tolist()
        return [kept(*part) for part in zip(*(values.split(counts) for values in candidates), strict=True)]

    def at_once() -> Any:
        """Spared the splitting of the result by image, and with it the limit for each."""
        images, boxes, scores, labels = find(slice(None))
        groups = images if limits.class_agnostic else images * classes + labels
        return ops.batched_nms(boxes, scores, groups, limits.iou_threshold)

    if len(case.samples) > 1:
        yield Form("torchvision", "image by image", image_by_image)
        if not case.gpu:
            yield Form("torchvision", "by samples", case.in_threads(one_image), pooled=True)
    yield Form("torchvision", "at once", at_once)
