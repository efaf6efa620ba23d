"""Draws the sweep's cases: mostly what users bring, and the rare dtypes and odd shapes at a lower weight."""

import math
import random
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from recipes import Recipe, Window, recipe
from rows import FLOATS, IMAGE_OPS, ITEM_BYTES, MEAN, STD, Row, Step

T = TypeVar("T")

LEAST_ELEMENTS = 16
MOST_SAMPLES = 256

PIXELS = {"u8": 60, "f32": 22, "f16": 8, "u16": 5, "i16": 2, "bf16": 2, "f64": 1}
VOXELS = {"i16": 30, "f32": 40, "u8": 12, "u16": 10, "f16": 5, "i32": 2, "f64": 1}
FEATURES = {"f32": 45, "f16": 35, "bf16": 10, "u8": 5, "i8": 3, "f64": 2}
PREDICTIONS = {"f32": 60, "f16": 32, "bf16": 6, "f64": 2}
BOXES = {"f32": 70, "f16": 12, "f64": 8, "i32": 5, "i64": 3, "bf16": 2}
TENSORS = {"f32": 55, "f16": 35, "bf16": 10}
CLASSES = {80: 50, 1: 15, 3: 10, 20: 15, 91: 5, 365: 5}
ANCHORS = [[10, 13, 16, 30, 33, 23], [30, 61, 62, 45, 59, 119], [116, 90, 156, 198, 373, 326]]

NEEDS_DETECTIONS = "it takes the detections of an earlier step and a second input; foveal_benchmarks times it"
NEEDS_SCAN = "it needs what read_volumes records about a scan; foveal_benchmarks times it"
NOT_DRAWN = {
    "onnx": "its time is ONNX Runtime's",
    "draw_boxes": NEEDS_DETECTIONS,
    "instance_masks": NEEDS_DETECTIONS,
    "merge_tiles": "it runs only in a job over tiles; foveal_benchmarks times it",
    "labels": NEEDS_SCAN,
    "reorient": NEEDS_SCAN,
    **dict.fromkeys(("read_images", "read_npy", "read_volumes"), "it reads files"),
    **dict.fromkeys(
        ("write_images", "write_npy", "write_volumes", "write_detections", "statistics"), "it writes files"
    ),
}


class Draw(random.Random):
    """The draws of one case. `bytes` is about the size of its input."""

    bytes = 0.0

    def pick(self, weights: dict[T, int]) -> T:
        return self.choices(list(weights), list(weights.values()))[0]

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def spread(self, low: float, high: float) -> float:
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def elements(self, dtype: str) -> float:
        return max(LEAST_ELEMENTS, self.bytes / ITEM_BYTES[dtype])

    def lengths(self, wanted: list[float]) -> list[int]:
        """Half of the time multiples of 16, where they are that long."""
        unit = self.choice([1, 16])
        return [round(length / unit) * unit if length >= unit else max(1, round(length)) for length in wanted]

    def batch(self, op: str, dtype: str, channels: int, layout: str, sides: tuple[int, int]) -> Row:
        """Samples with a side in that range, as far as the case's size allows. `layout` starts with N."""
        axes = [letter for letter in layout if letter in "DHW"]
        pixels = max(LEAST_ELEMENTS, self.elements(dtype) / channels)
        count = min(MOST_SAMPLES, max(1, round(pixels / self.spread(*sides) ** len(axes))))
        count = 2 ** round(math.log2(count)) if self.chance(0.6) else count
        side = (pixels / count) ** (1 / len(axes))
        stretch = math.sqrt(self.spread(1 / 50, 50) if self.chance(0.05) else self.spread(0.6, 2))
        wanted = (
            [side / stretch, side * stretch] if len(axes) == 2 else [side / stretch**2, *[side * stretch] * 2]
        )
        lengths = dict(zip(axes, self.lengths(wanted), strict=True)) | {"N": count, "C": channels}
        if count == 1 and self.chance(0.5):
            layout = layout[1:]
        if channels == 1 and self.chance(0.4):
            layout = layout.replace("C", "")
        ragged = count > 1 and self.chance(0.3)
        return Row(op, dtype, tuple(lengths[letter] for letter in layout), layout, ragged=ragged)

    def images(self, op: str, channels: int = 0) -> Row:
        dtype = self.pick(PIXELS)
        layout = "NHWC" if self.chance(0.35 if dtype in FLOATS else 0.75) else "NCHW"
        return self.batch(
            op, dtype, channels or self.pick({3: 68, 1: 15, 4: 10, 2: 2, 5: 2, 13: 3}), layout, (64, 3000)
        )

    def volumes(self, op: str) -> Row:
        layout = self.pick({"NCDHW": 80, "NDHWC": 20})
        return self.batch(op, self.pick(VOXELS), self.pick({1: 75, 2: 10, 4: 15}), layout, (64, 600))

    def feature_maps(self, op: str, rank: int = 2) -> Row:
        channels = self.pick(
            {16: 10, 32: 15, 64: 25, 128: 15, 256: 12, 512: 6, 2048: 2, 24: 5, 96: 5, 21: 3, 85: 2}
        )
        layout = self.choice(["NCHW", "NHWC"] if rank == 2 else ["NCDHW", "NDHWC"])
        return self.batch(op, self.pick(FEATURES), channels, layout, (7, 256) if rank == 2 else (8, 128))


def resampling(draw: Draw) -> Step:
    interpolation = draw.pick({"linear": 60, "nearest": 14, "cubic": 14, "area": 12})
    step: Step = {} if interpolation == "linear" else {"interpolation": interpolation}
    return step | ({"antialias": True} if interpolation in ("linear", "cubic") and draw.chance(0.35) else {})


def image_step(draw: Draw, op: str, row: Row, now: Recipe) -> Step:
    """A step that suits what the steps before it give. Crops allow for the samples of a ragged batch."""
    step: Step = {"op": op}
    factor = draw.choice([0.5, 2]) if draw.chance(0.2) else draw.spread(max(0.12, 1 / max(now.size)), 2)
    side = draw.lengths([math.prod(now.size) ** (1 / len(now.size)) * factor])[0]
    least = [max(1, length * 3 // 4) if row.ragged else length for length in now.size]
    part = [
        min(length, new)
        for length, new in zip(least, draw.lengths([n * draw.uniform(0.4, 0.95) for n in least]), strict=True)
    ]
    full_scale = {"u8": 255, "u16": 65535, "i16": 2000, "i32": 1000, "i8": 100}.get(now.dtype, 1)
    # The peers make other random draws, which give as much work only over many samples.
    few = row.extent("N") < 32
    match op:
        case "crop":
            return step | {
                "start": [draw.randint(0, a - b) for a, b in zip(least, part, strict=True)],
                "size": part,
            }
        case "center_crop":
            return step | {"size": part}
        case "pad" if draw.chance(0.4):
            return step | {"multiple_of": [32 if min(now.size) > 32 else 4] * len(now.size)}
        case "pad":
            sides = [draw.randint(1, 1 + length // 8) for length in now.size * draw.choice([1, 2])]
            return step | {"pad": sides, "fill": draw.choice([0, 114])}
        case "flip":
            axes = draw.pick(
                {"W": 55, "H": 22, row.axes: 15, row.axes[0] if "C" not in now.layout else "C": 8}
            )
            return step | {"axes": list(axes)}
        case "random_flip":
            return (
                step
                | {"axes": list(draw.pick({"W": 70, row.axes: 30}))}
                | ({"probability": 1} if few else {})
            )
        case "resize" if len(now.size) == 2 and draw.chance(0.25):
            return step | {"shorter_side": max(1, round(min(now.size) * factor))} | resampling(draw)
        case "resize":
            kept = [max(1, round(length * factor)) for length in now.size]
            return step | {"size": kept if draw.chance(0.6) else [side] * len(kept)} | resampling(draw)
        case "letterbox":
            return step | {"size": side} | (resampling(draw) if draw.chance(0.3) else {})
        case "random_resized_crop":
            step |= {"scale": [round(draw.uniform(0.08, 0.7), 2)] * 2} if few else {}
            return step | {"size": max(1, side // 2)} | resampling(draw)
        case "color":
            return step | (
                {"from": "gray", "to": "rgb"} if now.channels == 1 else {"to": draw.choice(["bgr", "gray"])}
            )
        case "to_tensor":
            return step | {"dtype": draw.pick(TENSORS)}
        case "normalize":
            count = now.channels if "C" in now.layout and now.channels <= 128 and draw.chance(0.85) else 1
            mean, std = ([round(own[i % 5] * full_scale, 3) for i in range(count)] for own in (MEAN, STD))
            return step | {"mean": mean, "std": std}
        case "clamp":
            return step | {"min": full_scale // 10, "max": math.ceil(full_scale * 0.9)}
        case "cast" if now.dtype in FLOATS and draw.chance(0.4):
            return step | {"dtype": draw.pick({"u8": 75, "i8": 10, "i16": 10, "i32": 5}), "scale": 64}
        case "cast":
            dtype = draw.pick(
                {key: weight for key, weight in (TENSORS | {"f64": 3}).items() if key != now.dtype}
            )
            return (
                step
                | {"dtype": dtype}
                | ({"scale": 1 / full_scale} if full_scale > 255 or draw.chance(0.4) else {})
            )
    letters = now.layout.replace("N", "")
    others = letters.replace("C", "")
    turned = "C" + others if letters.endswith("C") else others + "C"
    if "C" not in letters or draw.chance(0.1):
        turned = letters.replace("HW", "WH")
    return step | {"layout": "N" * ("N" in row.layout and not row.ragged) + turned}


def result_of(row: Row, steps: list[Step]) -> Recipe:
    start = Recipe(row.size, row.extent("C"), row.dtype, row.layout)
    return recipe(replace(row, pipeline=tuple(steps)), row.size, random.Random(0)) if steps else start


def image_op(draw: Draw, op: str) -> Row:
    if op == "color" and draw.chance(0.25):
        row = draw.batch(op, "u8", 1, "NHW", (240, 3000))
        height, width = (2 * max(1, round(length / 2.5)) for length in row.size)
        values = {"from": "nv12", "to": draw.choice(["rgb", "bgr"])}
        return replace(row, shape=(*row.shape[:-2], height * 3 // 2, width), values=values, ragged=False)
    if op == "color":
        row = draw.images(op, draw.pick({3: 85, 1: 15}))
        if "C" not in row.layout:
            row = replace(row, shape=(*row.shape, 1), layout=row.layout + "C")
    elif op not in ("letterbox", "random_resized_crop") and draw.chance(0.15):
        row = draw.volumes(op)
    elif op in ("resize", "pad", "transpose", "cast", "clamp", "normalize") and draw.chance(0.2):
        row = draw.feature_maps(op)
    else:
        row = draw.images(op)
    step = image_step(draw, op, row, result_of(row, []))
    return replace(row, values={key: value for key, value in step.items() if key != "op"})


def chain(draw: Draw, name: str) -> Row:
    """Geometry and then values, as most pipelines have it. One in ten resamples after its value steps."""
    volume = draw.chance(0.15)
    row = draw.volumes(name) if volume else draw.images(name)
    resample = "resize" if volume else draw.pick({"resize": 50, "letterbox": 35, "random_resized_crop": 15})
    geometry = [("crop", 0.15), (resample, 0.8), ("center_crop", 0.25), ("pad", 0.15)]
    geometry += [(draw.pick({"flip": 70, "random_flip": 30}), 0.3)]
    values = [
        ("color", 0.25 * (row.extent("C") == 3)),
        ("clamp", 0.7 if volume else 0.05),
        ("to_tensor", 0.8),
    ]
    values += [("normalize", 0.65), ("cast", 0.15)]
    ops: list[str] = []
    while len(ops) < 2:
        order = values + geometry if draw.chance(0.1) else geometry + values
        ops = [op for op, probability in order if draw.chance(probability)]
    steps: list[Step] = []
    for op in ops:
        now = result_of(row, steps)
        if op in ("flip", "normalize") and "C" not in row.layout:
            now.layout = row.layout
        steps.append(image_step(draw, op, row, now))
    return replace(row, pipeline=tuple(steps))


def pooling(draw: Draw, op: str) -> Row:
    source = draw.pick({"maps": 65, "volumes": 18, "images": 17})
    row = draw.images(op) if source == "images" else draw.feature_maps(op, 2 if source == "maps" else 3)
    indices = 2 if op == "max_pool" and draw.chance(0.25) else None
    windows = {
        (2, 2, 0): 35,
        (3, 2, 1): 25,
        (3, 1, 1): 12,
        (5, 1, 2): 8,
        (3, 2, 0): 6,
        (4, 4, 0): 5,
        (1, 2, 0): 2,
    }
    kernel, stride, pad = draw.pick(
        windows | ({(7, 7, 0): 3, (9, 1, 4): 2, (13, 1, 6): 2} if source != "volumes" else {})
    )
    values: dict[str, Any] = {"kernel": kernel, "stride": stride, "pad": pad}
    values |= {"ceil_mode": True} if draw.chance(0.12) else {}
    if draw.chance(0.06 if op == "max_pool" else 0.3):
        values |= {"dilation": 2} if op == "max_pool" else {"count_include_pad": True}
    window = Window.of(values)
    fits = window and min(row.size) * 3 // 4 > (window.kernel - 1) * window.dilation
    if not fits or draw.chance(0.04 if op == "max_pool" else 0.2):
        values = {"global": True} if fits or min(row.size) < 2 or draw.chance(0.3) else {"kernel": 2}
    return replace(row, values=values, outputs=indices, ragged=row.ragged and min(row.size) > 3)


def standardize(draw: Draw, op: str) -> Row:
    row = draw.volumes(op) if draw.chance(0.4) else draw.images(op)
    return replace(row, values={"per_channel": "C" in row.layout and draw.chance(0.5)})


def channel_mix(draw: Draw, op: str) -> Row:
    channels, results = draw.pick({(3, 3): 50, (3, 1): 12, (4, 3): 12, (13, 3): 10, (8, 8): 6, (32, 16): 10})
    row = draw.images(op, channels)
    matrix = [[draw.randint(-9, 9) / 10 for _ in range(channels)] for _ in range(results)]
    return replace(row, values={"matrix": matrix, "offset": [draw.randint(0, 9) for _ in range(results)]})


def tile(draw: Draw, op: str) -> Row:
    layout = draw.pick({"NHWC": 75, "NCHW": 25})
    row = draw.batch(op, draw.pick(PIXELS), draw.pick({3: 70, 1: 20, 4: 10}), layout, (10**6, 10**6))
    side = draw.lengths([math.sqrt(math.prod(row.size)) / draw.spread(1.5, 20)])[0]
    values = {"size": side, "overlap": side // draw.choice([4, 5, 8]) if draw.chance(0.7) else 0}
    return replace(row, shape=row.shape["N" in row.layout :], layout=row.layout.lstrip("N"), values=values)


def boxes(draw: Draw, op: str) -> Row:
    dtype = draw.pick(BOXES)
    count = draw.lengths([draw.elements(dtype) / 4])[0]
    shape = (16, count // 16, 4) if count > 1000 and draw.chance(0.3) else (count, 4)
    formats = draw.sample(["xyxy", "cxcywh", "ltwh"], 2)
    return Row(
        op,
        dtype,
        shape,
        values=dict(zip(("from", "to"), formats, strict=True)) if op == "box_convert" else {},
    )


def yolo_box(draw: Draw, op: str, dtypes: dict[str, int] = PREDICTIONS) -> Row:
    classes = draw.pick(CLASSES)
    row = draw.batch(op, draw.pick(dtypes), 3 * (5 + classes), "NCHW", (13, 160))
    shape = (row.extent("N"), row.extent("C"), *row.size)
    row = Row(
        op, row.dtype, shape, "NCHW", {"anchors": ANCHORS[0], "class_num": classes, "downsample_ratio": 8}
    )
    if min(row.size) < 4 or draw.chance(0.5):
        return row
    heads = [(*shape[:2], *(length // 4 * cells for length in row.size)) for cells in (4, 2, 1)]
    values = row.values | {"anchors": ANCHORS, "downsample_ratio": [8, 16, 32]}
    return replace(row, shape=heads[0], more_shapes=tuple(heads[1:]), values=values)


def predictions(draw: Draw, dtype: str, width: int) -> tuple[int, int]:
    """How many images, and how many entries in each."""
    entries = max(1, draw.elements(dtype) / width)
    usual = draw.choice([2100, 3549, 8400, 25200, 33600])
    count = min(MOST_SAMPLES, max(1, round(entries / usual)))
    return count, usual if 0.7 < entries / count / usual < 1.4 else max(1, round(entries / count))


def yolo_decode(draw: Draw, op: str, dtypes: dict[str, int] = PREDICTIONS, yolox: int = 15) -> Row:
    family, classes, dtype = (
        draw.pick({"v8": 55, "v5": 30, "yolox": yolox}),
        draw.pick(CLASSES),
        draw.pick(dtypes),
    )
    count, entries = predictions(draw, dtype, classes + 5)
    if family == "yolox":
        cells = max(1, round(math.sqrt(entries / 21)))  # at stride 32; each has 16 + 4 + 1 entries
        return Row(
            op, dtype, (count, 21 * cells**2, classes + 5), values={"format": family, "size": 32 * cells}
        )
    shape = (count, classes + 4, entries) if family == "v8" else (count, entries, classes + 5)
    return Row(op, dtype, shape, values={"format": family})


def detection(draw: Draw, name: str) -> Row:
    """`nms` by itself, or behind a decoder."""
    dtypes = {"f32": 70, "f16": 30}
    limits: dict[str, Any] = {"iou_threshold": draw.choice([0.45, 0.5, 0.7])}
    limits |= {"max_detections": draw.pick({300: 60, 100: 25, 1000: 15})}
    limits |= ({"class_agnostic": True} if draw.chance(0.15) else {}) | (
        {"multi_label": False} if draw.chance(0.4) else {}
    )
    if name == "nms":
        dtype, classes = draw.pick(dtypes), draw.pick(CLASSES)
        count, entries = predictions(draw, dtype, classes + 4)
        row = Row(name, dtype, (count, entries, classes), values=limits)
    else:
        row = (
            yolo_box(draw, "yolo_box", dtypes)
            if draw.chance(0.35)
            else yolo_decode(draw, "yolo_decode", dtypes, 0)
        )
        entries = math.prod(row.size) if row.layout else row.shape[2 if row.values["format"] == "v8" else 1]
        row = replace(row, job=name, values={}, pipeline=(*row.steps, {"op": "nms", **limits}))
    most = min(entries, 5000, 50_000 // row.shape[0])
    return replace(row, candidates=round(draw.spread(min(most, 10), most)))


# By family: how to draw a case, and how many times the usual number of cases it gets.
FAMILIES: dict[str, tuple[Callable[[Draw, str], Row], int]] = {
    **dict.fromkeys(IMAGE_OPS, (image_op, 1)),
    **dict.fromkeys(("max_pool", "avg_pool"), (pooling, 1)),
    **dict.fromkeys(("box_convert", "xyxy2xywh", "restore_boxes"), (boxes, 1)),
    **{make.__name__: (make, 1) for make in (standardize, channel_mix, tile, yolo_box, yolo_decode)},
    "nms": (detection, 1),
    "detect": (detection, 1),
    "chain": (chain, 3),
}


def total_bytes(row: Row) -> int:
    """About those of the input and the output together."""
    if row.kind == "image":
        made = result_of(row, list(row.steps))
        return (
            row.input_bytes + row.extent("N") * made.channels * math.prod(made.size) * ITEM_BYTES[made.dtype]
        )
    return row.input_bytes * (2 if row.dtype in FLOATS else 1 + 4 // ITEM_BYTES[row.dtype])


def drawn(seed: int, family: str, number: int, most_bytes: int) -> Row:
    """Depends on its arguments alone."""
    draw = Draw(f"{seed} {family} {number}")
    draw.bytes = draw.spread(LEAST_ELEMENTS, most_bytes / 2)
    while total_bytes(row := FAMILIES[family][0](draw, family)) > most_bytes:
        draw.bytes *= 0.8
    return replace(row, label=f"{family}#{number}")
