"""Compares instance_masks, as write_detections saves it, with Ultralytics' process_mask_native.

Usage: python tests/peers/compare_masks.py build/bin/foveal openmp
Needs numpy, onnx, pillow, pycocotools, torch and ultralytics, and the onnx op. Exits with 1 if pycocotools
would spell a mask otherwise, or if masks differ by more than the tolerance.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from harness import Array, Foveal, Scoreboard, argument_parser
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from pycocotools import mask as coco_mask
from ultralytics.utils import ops

Outputs = dict[str, Array]
Results = list[dict[str, Any]]
Size = tuple[int, int]

CLASSES, PROTOTYPES, OBJECTS, ENTRIES, SIDE = 3, 32, 40, 200, 640

# Where the padding is not a whole number of cells, Ultralytics interpolates twice, so masks' edges differ.
WHOLE_CELLS = [(640, 640), (480, 640), (640, 480), (1080, 1920), (3000, 4000), (120, 160)]
PART_CELLS = [(427, 640), (500, 333), (612, 640), (1001, 1500)]


def model_outputs(random: np.random.Generator) -> Outputs:
    """Smooth prototypes, and entries of which the first few score."""
    coarse = torch.from_numpy(random.normal(size=(1, PROTOTYPES, 20, 20)).astype(np.float32))
    prototypes = torch.nn.functional.interpolate(coarse, SIDE // 4, mode="bicubic").numpy()
    predictions = random.normal(size=(1, 4 + CLASSES + PROTOTYPES, ENTRIES)).astype(np.float32)
    predictions[0, :2] = random.uniform(100, SIDE - 100, (2, ENTRIES))
    predictions[0, 2:4] = random.uniform(30, 500, (2, ENTRIES))
    predictions[0, 4 : 4 + CLASSES] = 0
    predictions[0, 4, :OBJECTS] = np.linspace(0.9, 0.5, OBJECTS)
    return {"predictions": predictions, "prototypes": prototypes}


def save_constant_model(outputs: Outputs, file: str) -> None:
    def port(name: str, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    nodes = [
        helper.make_node("Constant", [], [name], value=numpy_helper.from_array(array))
        for name, array in outputs.items()
    ]
    ports = [port(name, array.shape) for name, array in outputs.items()]
    graph = helper.make_graph(nodes, "constant", [port("images", (1, 3, SIDE, SIDE))], ports)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), file)


def foveal_results(foveal: Foveal, outputs: Outputs, size: Size) -> Results:
    with tempfile.TemporaryDirectory() as scratch:
        image, model, pipeline, results = (f"{scratch}/{name}" for name in ("1.png", "m.onnx", "p", "r"))
        Image.new("RGB", size[::-1]).save(image)
        save_constant_model(outputs, model)
        steps = [
            {"op": "read_images", "path": image},
            {"op": "letterbox", "size": [SIDE, SIDE]},
            {"op": "to_tensor"},
            {"op": "onnx", "model": model, "out": list(outputs)},
            {"op": "yolo_decode", "format": "v8", "mask_count": PROTOTYPES},
            {"op": "nms", "iou_threshold": 1, "out": "found"},
            {"op": "instance_masks", "in": ["found", *outputs], "out": "masks"},
            {"op": "write_detections", "in": ["found", "masks"], "path": results, "format": "coco"},
        ]
        Path(pipeline).write_text(json.dumps({"steps": steps}))
        foveal.call("run", pipeline)
        return json.loads(Path(results).read_text())


def makers_masks(outputs: Outputs, results: Results, size: Size) -> Array:
    """Cropped to Foveal's boxes, so that only the masks are compared."""
    coefficients = torch.from_numpy(outputs["predictions"][0, -PROTOTYPES:, :OBJECTS].T)
    boxes = ops.ltwh2xyxy(torch.tensor([result["bbox"] for result in results]))
    prototypes = torch.from_numpy(outputs["prototypes"][0])
    return ops.process_mask_native(prototypes, coefficients, boxes, size).numpy()


def main() -> int:
    arguments = argument_parser(__doc__).parse_args()
    foveal, board = Foveal(arguments.foveal, arguments.backend), Scoreboard()
    random = np.random.default_rng(1)
    for padding, sizes, tolerance in (("whole", WHOLE_CELLS, 1e-4), ("part", PART_CELLS, 0.005)):
        for size in sizes:
            outputs = model_outputs(random)
            results = foveal_results(foveal, outputs, size)
            for result, expected in zip(results, makers_masks(outputs, results, size), strict=True):
                actual = coco_mask.decode(result["segmentation"])
                if coco_mask.encode(actual)["counts"].decode() != result["segmentation"]["counts"]:
                    board.fail("run lengths", f"{size}: pycocotools spells a mask otherwise")
                share = np.count_nonzero(actual != expected) / max(1, np.count_nonzero(actual | expected))
                title = f"1 - IoU of a mask, with padding of {padding} cells"
                board.compare(title, str(size), np.array([share]), np.zeros(1), tolerance)
    return board.report()


if __name__ == "__main__":
    sys.exit(main())
