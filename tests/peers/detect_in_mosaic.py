"""Pastes the COCO photos of FOVEAL_TEST_DATA into one large tiled TIFF, and runs tiled detection on it.

An annotated object is clear if the detector finds it once, with a score of 0.7 or more, in its photo alone
at each of nine shifts. A copy of one is found once if it has a box in the mosaic, and no second box of it
or of a piece of it scores 0.5. Second boxes down to 0.25 are counted apart.

A copy that is not found once is then shown to the detector alone, in each tile that holds it whole. The run
must take under 1 GB, and there must be no such copy that the detector found once in most of those tiles.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import tifffile
from harness import Array, Step, argument_parser
from PIL import Image

DATA = Path(os.environ["FOVEAL_TEST_DATA"])
MODEL = json.loads((DATA / "detector/model.json").read_text())
GREY = 114
FILE_TILE = 256
NO_SEAM, ON_SEAM = "on no seam", "on a seam, whole in some tile"


@dataclass
class Photo:
    pixels: Array
    objects: Array  # rows of x1, y1, x2, y2, class
    clear: set[int]


@dataclass
class Copy:
    photo: Photo
    x: int
    y: int

    def objects(self) -> Array:
        return self.photo.objects + np.array([self.x, self.y, self.x, self.y, 0])

    def paint(self, canvas: Array, top: int = 0) -> None:
        """`canvas` starts at the mosaic's row `top`."""
        rows = self.photo.pixels[max(top - self.y, 0) : max(top + len(canvas) - self.y, 0)]
        first = max(self.y - top, 0)
        canvas[first : first + len(rows), self.x : self.x + rows.shape[1]] = rows


def load_photos(side: int) -> list[Photo]:
    coco = json.loads((DATA / "coco/instances.json").read_text())
    photos = []
    for entry in coco["images"]:
        image = Image.open(DATA / "coco/images" / entry["file_name"]).convert("RGB")
        scale = side / max(image.size)
        rows = [
            [*(scale * np.array([x, y, x + w, y + h])), MODEL["coco_category_ids"].index(note["category_id"])]
            for note in coco["annotations"]
            if note["image_id"] == entry["id"] and not note["iscrowd"]
            for x, y, w, h in [note["bbox"]]
        ]
        pixels = np.asarray(image.resize((round(image.width * scale), round(image.height * scale))))
        photos.append(Photo(pixels, np.array(rows).reshape(-1, 5), set()))
    return photos


def detector() -> list[Step]:
    anchors = [[115, 73, 119, 199, 242, 238], [12, 18, 37, 49, 52, 132]]
    return [
        {"op": "letterbox", "size": 320},
        {"op": "to_tensor"},
        {"op": "onnx", "model": str(next(DATA.glob("detector/*.onnx")))},
        {"op": "yolo_box", "anchors": anchors, "downsample_ratio": [32, 16], "class_num": 80},
        {"op": "nms", "score_threshold": 0.25},
    ]


def detect(command: list[str], images: Path, steps: list[Step]) -> tuple[dict[str, Array], int]:
    """Rows of x1, y1, x2, y2, class, score for each input, and the run's peak memory in bytes."""
    pipeline, output = images.with_suffix(".yaml"), images.with_suffix(".jsonl")
    reader = {"op": "read_images", "path": str(images)}
    writer = {"op": "write_detections", "path": str(output), "format": "jsonl"}
    pipeline.write_text(json.dumps({"batch_size": 8, "steps": [reader, *steps, writer]}))
    with subprocess.Popen([*command, pipeline]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError("foveal run failed")
    found = {
        line["path"]: np.array([[*d["box"], d["class"], d["score"]] for d in line["detections"]]).reshape(
            -1, 6
        )
        for line in map(json.loads, output.read_text().splitlines())
    }
    return found, usage.ru_maxrss * 1024


def area(boxes: Array) -> Array:
    return (boxes[..., 2:4] - boxes[..., :2]).clip(0).prod(-1)


def shared_area(a: Array, b: Array) -> Array:
    """0 for boxes of different classes."""
    corners = [np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:4], b[..., 2:4])]
    return area(np.concatenate(corners, -1)) * (a[..., 4] == b[..., 4])


def finds(objects: Array, detections: Array) -> dict[int, list[tuple[float, float]]]:
    """For each object, the IoU and score of the detections of it, or of a piece of it."""
    a, b = detections[:, None], objects[None]
    shared = shared_area(a, b)
    iou = shared / (area(a) + area(b) - shared)
    result = defaultdict(list)
    for row in np.flatnonzero(shared.any(1)):
        best = int(iou[row].argmax())
        if iou[row, best] >= 0.5 or shared[row, best] >= 0.8 * area(detections[row]):
            result[best].append((iou[row, best], detections[row, 5]))
    return result


def mark_clear_objects(command: list[str], folder: Path, photos: list[Photo], size: int) -> None:
    folder.mkdir()
    copies = {}
    for (number, photo), down, across in product(enumerate(photos), range(3), range(3)):
        height, width, _ = photo.pixels.shape
        name = f"{number}_{down}{across}.tif"
        copies[name] = Copy(photo, (size - width) * across // 2, (size - height) * down // 2)
        canvas = np.full((size, size, 3), GREY, np.uint8)
        copies[name].paint(canvas)
        tifffile.imwrite(folder / name, canvas, compression="jpeg", compressionargs={"level": 90})
        photo.clear = set(range(len(photo.objects)))
    for name, detections in detect(command, folder, detector())[0].items():
        found = finds(copies[name].objects(), detections)
        copies[name].photo.clear &= {
            number
            for number, ((iou, score), *more) in found.items()
            if not more and iou >= 0.6 and score >= 0.7
        }


def write_mosaic(file: Path, photos: list[Photo], side: int, seed: int) -> list[Copy]:
    random = np.random.default_rng(seed)
    cell = max(max(photo.pixels.shape) for photo in photos) + 37
    copies = []
    for number, (y, x) in enumerate(product(range(0, side - cell + 1, cell), repeat=2)):
        photo = photos[number % len(photos)]
        down, across = random.integers(cell - np.array(photo.pixels.shape[:2]))
        copies.append(Copy(photo, x + across, y + down))

    def tiles() -> Iterator[Array]:
        for top in range(0, side, FILE_TILE):
            band = np.full((FILE_TILE, side + FILE_TILE, 3), GREY, np.uint8)
            for copy in copies:
                copy.paint(band, top)
            yield from (band[:, left : left + FILE_TILE].copy() for left in range(0, side, FILE_TILE))

    jpeg = {"compression": "jpeg", "compressionargs": {"level": 90}}
    tifffile.imwrite(file, tiles(), shape=(side, side, 3), dtype="uint8", tile=(FILE_TILE, FILE_TILE), **jpeg)
    return copies


def place_of(box: Array, objects: Array, starts: Array, size: int) -> str:
    if np.count_nonzero(shared_area(box, objects)) > 1:
        return "overlapping another of its class"
    spans = [(box[0], box[2]), (box[1], box[3])]
    if not all(((starts <= low) & (high <= starts + size)).any() for low, high in spans):
        return "cut in every tile"
    edges = np.concatenate([starts, starts + size])
    is_cut = any(((low < edges) & (edges < high)).any() for low, high in spans)
    return ON_SEAM if is_cut else NO_SEAM


def outcome_of(boxes: list[tuple[float, float]]) -> str:
    if not any(iou >= 0.5 for iou, _ in boxes):
        return "missed"
    return "repeated" if sum(score >= 0.5 for _, score in boxes) > 1 else "once"


def is_lost_in_merging(
    command: list[str], image: Array, objects: Array, number: int, starts: Array, size: int
) -> bool:
    box = objects[number]
    xs, ys = (set(starts[(starts <= box[i]) & (box[i + 2] <= starts + size)]) for i in (0, 1))
    if not xs or not ys:
        return False
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "tiles")
        folder.mkdir()
        for x, y in product(xs, ys):
            tifffile.imwrite(folder / f"{x}_{y}.tif", image[y : y + size, x : x + size])
        found = detect(command, folder, detector())[0]
    right = sum(
        outcome_of(finds(objects, found[f"{x}_{y}.tif"] + np.array([x, y, x, y, 0, 0]))[number]) == "once"
        for x, y in product(xs, ys)
    )
    return 2 * right > len(xs) * len(ys)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--side", type=int, default=20000, help="of the mosaic")
    parser.add_argument("--photo", type=int, default=560, help="each photo's longer side, at most a tile's")
    parser.add_argument("--size", type=int, default=640, help="of a tile")
    parser.add_argument("--overlap", type=int, default=256)
    parser.add_argument("--seed", type=int, default=1, help="of the photos' places")
    given = parser.parse_args()
    command = [str(given.foveal), "run", "--backend", given.backend]
    photos = load_photos(given.photo)
    with tempfile.TemporaryDirectory() as scratch:
        mark_clear_objects(command, Path(scratch, "alone"), photos, given.size)
        mosaic = Path(scratch, "mosaic.tif")
        copies = write_mosaic(mosaic, photos, given.side, given.seed)
        steps = [
            {"op": "tile", "size": given.size, "overlap": given.overlap},
            *detector(),
            {"op": "merge_tiles"},
        ]
        start = time.monotonic()
        found, peak = detect(command, mosaic, steps)
        seconds = time.monotonic() - start
        image = tifffile.imread(mosaic)

    starts = np.arange(0, given.side, given.size - given.overlap).clip(max=given.side - given.size)
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    for copy in copies:
        objects = copy.objects()
        boxes = finds(objects, found[mosaic.name])
        for number in copy.photo.clear:
            outcome = outcome_of(boxes[number])
            counts = outcomes[place_of(objects[number], objects, starts, given.size)]
            counts[outcome] += 1
            counts["weak"] += outcome != "repeated" and len(boxes[number]) > 1
            if outcome != "once":
                counts["lost"] += is_lost_in_merging(command, image, objects, number, starts, given.size)
    print(
        "| clear objects | found once | more than once | missed | with a weak second box | lost in merging |"
    )
    print("|---" * 6 + "|")
    for place, counts in sorted(outcomes.items()):
        cells = [place, *(str(counts[key]) for key in ("once", "repeated", "missed", "weak", "lost"))]
        print("| " + " | ".join(cells) + " |")
    print(
        f"\n{len(copies)} photos, {len(found[mosaic.name])} detections, {seconds:.0f} s, {peak / 1e6:.0f} MB"
    )
    wrong = sum(counts["lost"] for counts in outcomes.values())
    return 0 if outcomes[ON_SEAM]["once"] and not wrong and peak < 1e9 else 1


if __name__ == "__main__":
    sys.exit(main())
