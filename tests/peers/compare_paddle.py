"""Compares `foveal op yolo_box` with paddle.vision.ops.yolo_box on seeded cases.

Usage: python tests/peers/compare_paddle.py build/bin/foveal openmp
Needs numpy and paddlepaddle. Exits with 1 if any case differs.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass
class Case:
    heads: list[Array]
    sizes: Array
    anchors: list[list[int]]
    ratios: list[int]
    settings: dict[str, Any]  # the parameters that all heads share


def make_case(seed: int) -> Case:
    random = np.random.default_rng(seed)
    dtype = (np.float32, np.float64, np.float16)[seed % 3]
    # Paddle holds these as f32 whatever the dtype, so they are numbers that f32 holds exactly.
    settings: dict[str, Any] = {
        "class_num": int(random.choice([1, 3, 7, 20, 80, 91])),
        "conf_thresh": float(random.choice([0, 1 / 128, 0.3125, 0.875])),
        "clip_bbox": bool(random.integers(2)),
        "scale_x_y": float(random.choice([1, 1.0625, 2])),
        "iou_aware": bool(random.integers(2)),
        "iou_aware_factor": float(random.choice([0, 0.375, 0.5, 1])),
    }
    images = int(random.integers(1, 4))
    case = Case([], random.integers(50, 2000, (images, 2), dtype=np.int32), [], [], settings)
    for _ in range(random.integers(1, 4)):
        anchors = int(random.integers(1, 5))
        channels = anchors * (5 + settings["iou_aware"] + settings["class_num"])
        rows, columns = random.integers(1, 28, 2)
        case.heads.append(random.normal(0, 2, (images, channels, rows, columns)).astype(dtype))
        case.anchors.append(random.integers(4, 300, 2 * anchors).tolist())
        case.ratios.append(int(random.choice([8, 16, 32])))
    return case


def run_paddle(case: Case) -> tuple[Array, Array]:
    """Paddle takes one head at a time, and has no f16 kernel on the CPU."""
    results = [
        paddle.vision.ops.yolo_box(
            paddle.to_tensor(head.astype(np.promote_types(head.dtype, np.float32))),
            paddle.to_tensor(case.sizes),
            anchors=anchors,
            downsample_ratio=ratio,
            **case.settings,
        )
        for head, anchors, ratio in zip(case.heads, case.anchors, case.ratios, strict=True)
    ]
    boxes, scores = (np.concatenate([result[port].numpy() for result in results], axis=1) for port in (0, 1))
    return boxes, scores


def run_foveal(case: Case, program: Path, backend: str) -> tuple[Array, Array]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = [str(program), "op", "yolo_box", "--backend", backend]
        for number, array in enumerate([*case.heads, case.sizes]):
            np.save(folder / f"{number}.npy", array)
            command.append(str(folder / f"{number}.npy"))
        parameters = {"anchors": case.anchors, "downsample_ratio": case.ratios, **case.settings}
        command += [f"{key}={value}" for key, value in parameters.items()]
        subprocess.run([*command, "-o", folder / "boxes.npy", "-o", folder / "scores.npy"], check=True)
        return np.load(folder / "boxes.npy"), np.load(folder / "scores.npy")


def worst_error(actual: Array, expected: Array, scale: Array) -> float:
    """In epsilons of the result's dtype, relative to `scale`. NaN if either holds one."""
    if actual.shape != expected.shape:
        return float("inf")
    limits = np.finfo(actual.dtype)
    errors = np.abs(actual.astype(np.float64) - expected) / np.maximum(scale, float(limits.smallest_normal))
    return float(errors.max() / float(limits.eps))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("foveal", type=Path, help="the foveal program")
    parser.add_argument("backend", help="auto, cuda, hip, openmp or serial")
    parser.add_argument("--cases", type=int, default=90, help="how many seeds to try")
    arguments = parser.parse_args()
    paddle.set_device("cpu")

    most_epsilons = 8  # both sides round several times
    errors = np.zeros((arguments.cases, 2))
    for seed in range(arguments.cases):
        case = make_case(seed)
        boxes, scores = run_foveal(case, arguments.foveal.resolve(), arguments.backend)
        paddle_boxes, paddle_scores = run_paddle(case)
        # A corner is a difference, so its error goes with the image's size as well as its own.
        box_scale = np.abs(paddle_boxes) + case.sizes.max(axis=1)[:, None, None]
        errors[seed] = (
            worst_error(boxes, paddle_boxes, box_scale),
            worst_error(scores, paddle_scores, paddle_scores),
        )
        if not errors[seed].max() <= most_epsilons:
            print(f"seed {seed}: boxes and scores are {errors[seed]} epsilons apart with {case.settings}")
    agreeing = int((errors.max(axis=1) <= most_epsilons).sum())
    print(
        f"{agreeing} of {arguments.cases} cases agree with Paddle {paddle.__version__}; at worst, boxes are "
        f"{errors[:, 0].max():.1f} epsilons apart and scores {errors[:, 1].max():.1f}"
    )
    return 0 if agreeing == arguments.cases else 1


if __name__ == "__main__":
    sys.exit(main())
