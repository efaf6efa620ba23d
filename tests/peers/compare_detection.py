"""Compares nms with ONNX Runtime, and yolo_decode with the post-processing of each model's makers.

Usage: python tests/peers/compare_detection.py build/bin/foveal openmp
Needs numpy, onnx, onnxruntime, torch, torchvision, ultralytics and yolox, and YOLOv5's source folder on
PYTHONPATH. Exits with 1 if any case keeps other boxes, or differs by more than its tolerance.
"""

import itertools
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from harness import Foveal, Scoreboard, argument_parser
from onnx import TensorProto, helper

CLASSES = 12


def clustered(random, images, entries):
    """Centres and sizes that crowd around a few objects."""
    objects = np.concatenate([random.uniform(50, 590, (20, 2)), random.uniform(20, 200, (20, 2))], 1)
    return (
        objects[random.integers(0, 20, (images, entries))] + random.normal(0, 5, (images, entries, 4))
    ).clip(1)


def corners(boxes):
    return np.concatenate([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], -1)


def onnx_nms():
    kinds = {"limit": TensorProto.INT64, "kept": TensorProto.INT64}
    names = ["boxes", "scores", "limit", "iou", "score", "kept"]
    values = [helper.make_tensor_value_info(name, kinds.get(name, TensorProto.FLOAT), None) for name in names]
    node = helper.make_node("NonMaxSuppression", names[:-1], names[-1:])
    graph = helper.make_graph([node], "nms", values[:-1], values[-1:])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=8)
    return onnxruntime.InferenceSession(model.SerializeToString())


def compare_with_onnx_runtime(board, foveal, random):
    """Whole-pixel boxes put IoUs on the threshold, and coarse scores tie."""
    session = onnx_nms()
    for case in range(200):
        entries, classes = random.choice([1, 40, 900, 6000]), random.choice([1, 3, 20])
        boxes = corners(clustered(random, 2, entries))
        boxes = (np.round(boxes / 10) if case % 3 == 0 else boxes).astype(np.float32)
        boxes[:, ::7] = boxes[:, ::7][..., [2, 1, 0, 3]]
        scores = random.random((2, entries, classes)) ** 3
        scores = (scores.round(1) if case % 2 else scores).astype(np.float32)
        limit = int(random.choice([3, 10**6]))
        iou, score = float(random.choice([0, 0.3, 0.45, 0.5, 0.7])), float(random.choice([0.001, 0.3]))
        feed = {"boxes": boxes, "scores": scores.transpose(0, 2, 1).copy(), "limit": np.array([limit])}
        expected = session.run(None, feed | {"iou": np.float32([iou]), "score": np.float32([score])})[0]
        values = {"iou_threshold": iou, "score_threshold": score, "max_per_class": limit}
        rows = foveal.op("nms", [boxes, scores], max_detections=10**6, **values)[0]
        kept = rows[np.lexsort((rows[:, 6], rows[:, 0]))][:, [0, 6, 7]]
        board.compare("nms, the boxes that ONNX Runtime keeps", f"case {case}: {values}", kept, expected)


def detect(foveal, output, decode, nms):
    """Each image's x1, y1, x2, y2, score and class."""
    with tempfile.TemporaryDirectory() as scratch:
        np.save(Path(scratch, "output.npy"), output)
        steps = [{"op": "read_npy", "path": scratch}, {"op": "yolo_decode", **decode}, {"op": "nms", **nms}]
        rows = foveal.run(steps)["output"]
    return [rows[rows[:, 0] == image, 1:7] for image in range(len(output))]


def maker_cases(random, multi_label):
    """The format, the model's output, Foveal's two steps, and what the makers' code gives."""
    os.environ["YOLO_OFFLINE"] = "true"
    from ultralytics.utils.nms import non_max_suppression as ultralytics_nms
    from utils.general import non_max_suppression as yolov5_nms
    from yolox.utils import demo_postprocess, postprocess

    def joined(*parts):
        return np.concatenate(parts, -1).astype(np.float32)

    def boxes_of(entries):
        """In sixteenths of a pixel, since the makers' shift of each class's boxes rounds finer ones."""
        return np.round(clustered(random, 3, entries) * 16) / 16

    def probabilities(*shape):
        return random.random(shape) ** 4

    nms = {"iou_threshold": 0.45, "score_threshold": 0.25, "multi_label": multi_label}
    v5 = joined(boxes_of(2000), probabilities(3, 2000, 1 + CLASSES))
    yield v5, {"format": "v5"}, nms, yolov5_nms(torch.tensor(v5), 0.25, 0.45, multi_label=multi_label)

    for masks in (0, 32):
        parts = boxes_of(700), probabilities(3, 700, CLASSES), random.normal(size=(3, 700, masks))
        v8 = joined(*parts).transpose(0, 2, 1).copy()
        kept = ultralytics_nms(torch.tensor(v8), 0.25, 0.45, multi_label=multi_label, nc=CLASSES)
        yield v8, {"format": "v8", "mask_count": masks}, nms, [rows[:, :6] for rows in kept]

    scores = -np.sort(-probabilities(3, 300, 1), 1)
    rows = joined(corners(boxes_of(300)), scores, random.integers(0, CLASSES, (3, 300, 1)))
    yield rows, {"format": "end2end"}, nms | {"iou_threshold": 1}, ultralytics_nms(torch.tensor(rows), 0.25)

    size = [416, 416 if multi_label else 256]
    cells = size[0] * size[1] // 1024 * 21
    boxes = random.normal(0.5, 0.5, (3, cells, 2)), random.normal(2, 0.5, (3, cells, 2))
    raw = joined(*boxes, probabilities(3, cells, 1 + CLASSES))
    kept = postprocess(torch.tensor(demo_postprocess(raw.copy(), size)), CLASSES, 0.25, 0.45)
    expected = [torch.cat([rows[:, :4], rows[:, 4:5] * rows[:, 5:6], rows[:, 6:]], 1) for rows in kept]
    yield (
        raw,
        {"format": "yolox", "size": size},
        nms | {"multi_label": False, "max_detections": cells},
        expected,
    )


def compare_with_makers(board, foveal, random):
    for case, multi_label in itertools.product(range(5), (False, True)):
        for output, decode, nms, expected in maker_cases(random, multi_label):
            title, where = f"{decode['format']}, the makers'", f"case {case}: {decode}, {nms}"
            for rows, theirs in zip(detect(foveal, output, decode, nms), expected, strict=True):
                board.compare(f"{title} boxes in pixels", where, rows[:, :4], theirs[:, :4].numpy(), 1e-3)
                board.compare(f"{title} scores and classes", where, rows[:, 4:], theirs[:, 4:].numpy())


def main():
    arguments = argument_parser(__doc__).parse_args()
    foveal, board = Foveal(arguments.foveal, arguments.backend), Scoreboard()
    compare_with_onnx_runtime(board, foveal, np.random.default_rng(0))
    compare_with_makers(board, foveal, np.random.default_rng(1))
    return board.report()


if __name__ == "__main__":
    sys.exit(main())
