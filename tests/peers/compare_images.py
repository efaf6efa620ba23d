"""Compares Foveal's image ops with OpenCV, Pillow, PyTorch and torchvision, on photos and on seeded noise.

Usage: python tests/peers/compare_images.py build/bin/foveal openmp FOLDER_OF_JPEGS
Needs numpy, opencv-python-headless, pillow, torch and torchvision. Exits with 1 if any case differs by more
than its tolerance. Differences of u8 results are in levels.

Pillow 13 takes the vertical pass first for some sizes, which rounds and saturates elsewhere; Foveal keeps the
order of Pillow 12. The rows marked "horizontal first" make any version keep it, and must agree exactly.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL
import torch
import torchvision
from harness import Array, Foveal, Scoreboard, Step, argument_parser
from PIL import Image, ImageOps
from torch.nn import functional
from torchvision.transforms.v2 import functional as vision

Size = tuple[int, int]

NOISE_SIZES = ((1, 1), (1, 50), (37, 2), (7, 9), (64, 64), (97, 301), (223, 225), (448, 448), (719, 1279))
TARGET_SIZES = ((1, 1), (13, 17), (224, 224), (97, 301), (333, 701))
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]

# Each filter's name in OpenCV, Pillow and PyTorch.
FILTERS = {
    "linear": (cv2.INTER_LINEAR, Image.Resampling.BILINEAR, "bilinear"),
    "cubic": (cv2.INTER_CUBIC, Image.Resampling.BICUBIC, "bicubic"),
}


class ImageSet:
    """HWC arrays, kept as files that a pipeline reads as one ragged batch."""

    def __init__(self, foveal: Foveal, images: dict[str, Array], folder: Path) -> None:
        self.foveal, self.images, self.folder = foveal, images, folder
        folder.mkdir()
        for name, image in images.items():
            np.save(folder / f"{name}.npy", image)

    def through(self, step: Step) -> Iterator[tuple[str, Array, Array]]:
        """For each image: its description, itself and Foveal's result."""
        results = self.foveal.run([{"op": "read_npy", "path": str(self.folder), "layout": "HWC"}, step])
        for name, image in self.images.items():
            yield f"{name} {image.shape} to {results[name].shape}", image, results[name]


def planes(image: Array) -> Any:
    return torch.from_numpy(image).permute(2, 0, 1)


def torch_resize(image: Array, size: Size, mode: str, antialias: bool = False) -> Array:
    result = functional.interpolate(planes(image)[None], size, mode=mode, antialias=antialias)
    return np.asarray(result[0].permute(1, 2, 0))


def opencv_resize(image: Array, size: Size, interpolation: int) -> Array:
    return np.atleast_3d(np.asarray(cv2.resize(image, size[::-1], interpolation=interpolation)))


def compare_nearest(board: Scoreboard, images: ImageSet, size: Size) -> None:
    for case, image, actual in images.through({"op": "resize", "size": size, "interpolation": "nearest"}):
        # Where a centre falls on the edge between two pixels, PyTorch's rounding errors choose.
        untied = [
            (2 * np.arange(length) + 1) * source % (2 * length) != 0
            for source, length in zip(image.shape[:2], size, strict=True)
        ]
        expected = torch_resize(image, size, "nearest-exact")
        kept = np.ix_(*untied)
        board.compare("nearest, PyTorch, but for ties", case, actual[kept], expected[kept])


def compare_area(board: Scoreboard, images: ImageSet, size: Size) -> None:
    for case, image, actual in images.through({"op": "resize", "size": size, "interpolation": "area"}):
        if size[0] <= image.shape[0] and size[1] <= image.shape[1]:
            board.compare("area, OpenCV", case, actual, opencv_resize(image, size, cv2.INTER_AREA), 1)


def compare_filter(board: Scoreboard, images: ImageSet, floats: ImageSet, size: Size, name: str) -> None:
    in_opencv, in_pillow, in_torch = FILTERS[name]
    step = {"op": "resize", "size": size, "interpolation": name}
    for case, image, actual in images.through(step):
        board.compare(f"{name}, OpenCV", case, actual, opencv_resize(image, size, in_opencv), 1)
        exact = torch_resize(image.astype(np.float64), size, in_torch)
        board.compare(f"{name}, PyTorch in f64, rounded", case, actual, exact.round().clip(0, 255), 1)
    for case, image, actual in images.through({**step, "antialias": True}):
        source = Image.fromarray(image)
        expected = np.asarray(source.resize(size[::-1], in_pillow))
        board.compare(f"{name} with antialias, Pillow", case, actual, expected, 1)
        in_order = source.resize((size[1], source.height), in_pillow).resize(size[::-1], in_pillow)
        board.compare(f"{name} with antialias, Pillow, horizontal first", case, actual, np.asarray(in_order))
    for antialias in (False, True):
        title = f"{name}{' with antialias' if antialias else ''} of f32 from 0 to 1, PyTorch in f64"
        for case, image, actual in floats.through({**step, "antialias": antialias}):
            expected = torch_resize(image.astype(np.float64), size, in_torch, antialias)
            board.compare(title, case, actual, expected, 1e-5)


def opencv_letterbox(image: Array, size: Size) -> Array:
    """As YOLO models are trained."""
    scale = min(size[0] / image.shape[0], size[1] / image.shape[1])
    rows, columns = (max(1, round(side * scale)) for side in image.shape[:2])
    top, left = (size[0] - rows) // 2, (size[1] - columns) // 2
    content = opencv_resize(image, (rows, columns), cv2.INTER_LINEAR)
    borders = (top, size[0] - rows - top, left, size[1] - columns - left)
    return np.asarray(cv2.copyMakeBorder(content, *borders, cv2.BORDER_CONSTANT, value=(114, 114, 114)))


def compare_others(board: Scoreboard, images: ImageSet) -> None:
    for size in ((640, 640), (416, 416), (255, 383)):
        for case, image, actual in images.through({"op": "letterbox", "size": size}):
            board.compare("letterbox, OpenCV", case, actual, opencv_letterbox(image, size), 1)
    for size in ((224, 224), (5, 6), (451, 500)):
        for case, image, actual in images.through({"op": "center_crop", "size": size}):
            expected = vision.center_crop(planes(image), list(size)).permute(1, 2, 0).numpy()
            board.compare("center_crop, torchvision", case, actual, expected)
    for order, code in (("rgb", cv2.COLOR_RGB2GRAY), ("bgr", cv2.COLOR_BGR2GRAY)):
        for case, image, actual in images.through({"op": "color", "from": order, "to": "gray"}):
            board.compare(f"{order} to gray, OpenCV", case, actual, cv2.cvtColor(image, code)[..., None], 1)


def compare_nv12(board: Scoreboard, foveal: Foveal, random: np.random.Generator) -> None:
    frame = random.integers(0, 256, (1080, 1282), dtype=np.uint8)
    for order, code in (("rgb", cv2.COLOR_YUV2RGB_NV12), ("bgr", cv2.COLOR_YUV2BGR_NV12)):
        (actual,) = foveal.op("color", frame, "HW", **{"from": "nv12", "to": order})
        board.compare("color from nv12: OpenCV", order, actual, cv2.cvtColor(frame, code), 1)


def compare_classify(board: Scoreboard, foveal: Foveal, folder: Path, photos: dict[str, Array]) -> None:
    """From the files themselves, so the decoders are compared too."""
    results = foveal.run(
        [
            {"op": "read_images", "path": str(folder)},
            {"op": "resize", "shorter_side": 256, "antialias": True},
            {"op": "center_crop", "size": [224, 224]},
            {"op": "to_tensor"},
            {"op": "normalize", "mean": MEAN, "std": STD},
        ]
    )
    # Thousandths of a level are what f32 leaves of them.
    levels = 255 * np.reshape(STD, (3, 1, 1))
    for name, photo in photos.items():
        for path, image in (("PIL images", Image.fromarray(photo)), ("u8 tensors", planes(photo))):
            cropped = vision.to_image(vision.center_crop(vision.resize(image, [256]), [224, 224]))
            expected = vision.normalize(vision.to_dtype(cropped, torch.float32, scale=True), MEAN, STD)
            errors = ((results[name] - expected.numpy()) * levels).round(3)
            title = f"the classifier's recipe in levels, torchvision on {path}"
            board.compare(title, f"{name} {photo.shape}", errors, np.zeros_like(errors), 1)


def read_photo(file: Path) -> Array:
    with Image.open(file) as image:
        return np.array(ImageOps.exif_transpose(image).convert("RGB"))


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG files, without subfolders")
    arguments = parser.parse_args()
    files = sorted(file for file in arguments.photos.glob("*") if file.suffix.lower() in (".jpg", ".jpeg"))
    if not files:
        parser.error(f"there is no JPEG file in {arguments.photos}")
    photos = {file.stem: read_photo(file) for file in files}
    random = np.random.default_rng(0)
    noise = {f"noise_{h}x{w}": random.integers(0, 256, (h, w, 3), dtype=np.uint8) for h, w in NOISE_SIZES}

    foveal, board = Foveal(arguments.foveal, arguments.backend), Scoreboard()
    with tempfile.TemporaryDirectory() as scratch:
        images = ImageSet(foveal, photos | noise, Path(scratch, "u8"))
        scaled = {name: image / np.float32(255) for name, image in noise.items()}
        floats = ImageSet(foveal, scaled, Path(scratch, "f32"))
        for size in TARGET_SIZES:
            compare_nearest(board, images, size)
            compare_area(board, images, size)
            for name in FILTERS:
                compare_filter(board, images, floats, size, name)
        compare_others(board, images)
    compare_nv12(board, foveal, random)
    compare_classify(board, foveal, arguments.photos, photos)
    modules = (cv2, PIL, torch, torchvision)
    print(", ".join(f"{module.__name__} {module.__version__}" for module in modules) + "\n")
    return board.report()


if __name__ == "__main__":
    sys.exit(main())
