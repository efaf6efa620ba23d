"""The rows of the comparison, and their targets. A new workload is a line here and a function a peer."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from rows import MEAN, STD, Row, Target, repeats

NEIGHBOUR_ALLOWANCE = 1.25

# The sizes of PyTorch's own benchmark for flip.
FLIP_SIZES = (
    *((7, 112), (28, 28), (112, 7), (8, 2048), (128, 128), (2048, 8), (5, 102400), (800, 640)),
    *((128000, 4), (4, 196608), (1024, 768), (262144, 3), (16, 129600), (1920, 1080), (230400, 9)),
)


def statistics(channels: int) -> dict[str, Any]:
    return {"mean": list(MEAN[:channels]), "std": list(STD[:channels])}


def kernel_rows(gpu: bool) -> list[Row]:
    def bound(floors: float, on_cpu: Target) -> Target:
        return Target(floors) if gpu else on_cpu

    streams = Target(floors=1.2)
    computes = Target(floors=1.5, speedup=2, over="PyTorch")
    opencv = Target(speedup=5, over="OpenCV blob")
    torchvision = Target(speedup=2, over="torchvision")

    mirror = {"axes": "W"}
    image = {"dtype": "f16" if gpu else "f32", **statistics(3)}
    two, three = ({"kernel": kernel, "stride": 2, "pad": 1} for kernel in (2, 3))
    yolo = {"anchors": [10, 13, 16, 30, 33, 23], "class_num": 80, "downsample_ratio": 8}
    small_pool = Target(seconds=8e-6) if gpu else computes
    return [
        Row("xyxy2xywh", "f32", (2**23 if gpu else 2**25, 4), target=bound(1.1, streams)),
        Row("flip", "f32", (16, 3, 1080, 1920), "NCHW", mirror, bound(1.05, streams)),
        Row("flip", "u8", (64, 3, 1080, 1920), "NCHW", mirror, bound(1.05, streams)),
        Row("flip", "u8", (64, 1080, 1920, 3), "NHWC", mirror, bound(1.1, streams)),
        Row("normalize", "f32", (64, 3, 640, 640), "NCHW", statistics(3), bound(1.05, streams)),
        Row("to_tensor.yaml", "u8", (64, 640, 640, 3), "NHWC", statistics(3), bound(1.05, streams)),
        Row("max_pool", "f16", (2, 30, 30, 30, 32), "NDHWC", two, small_pool, outputs=2),
        Row("max_pool", "f16", (8, 96, 96, 96, 32), "NDHWC", two, bound(1.1, computes), outputs=2),
        Row("max_pool", "f16", (8, 96, 96, 96, 32), "NDHWC", three, bound(1.75, computes), outputs=2),
        Row("max_pool", "f16", (128, 112, 112, 64), "NHWC", three, bound(1.1, computes)),
        Row("avg_pool", "f32", (8, 32, 96, 96, 96), "NCDHW", {"kernel": 2}, bound(1.05, computes)),
        Row("yolo_box", "f32", (32, 255, 80, 80), "NCHW", yolo, bound(1.08, computes)),
        Row("letterbox.yaml", "u8", (64, 720, 1280, 3), "NHWC", image, bound(1.15, opencv)),
        Row("classify.yaml", "u8", (256, 480, 640, 3), "NHWC", image, bound(3, torchvision)),
    ]


def detection_rows(gpu: bool) -> list[Row]:
    over_peer = Target(speedup=20 if gpu else 5, over="torchvision")
    fused = Target(seconds=100e-6) if gpu else over_peer
    return [
        Row("nms", "f32", (32, 300, 80), target=over_peer, candidates=300),
        Row("nms", "f32", (32, 5000, 80), target=over_peer, candidates=5000),
        Row("detect.yaml", "f32", (32, 255, 80, 80), "NCHW", target=fused, candidates=300),
        Row("detect_v8.yaml", "f32", (32, 84, 8400), target=over_peer, candidates=300),
    ]


def volume_rows(gpu: bool) -> list[Row]:
    """Voxels of 1.25 x 0.7 x 0.7 mm go to 1 mm, to 1.5 mm, to twice their size, and to 0.8 of it."""
    target = Target(floors=1.6) if gpu else Target(speedup=2, over="PyTorch")
    scan = Row("scan.yaml", "i16", (300, 512, 512), "DHW", target=target)
    sizes = ((375, 358), (250, 239), (150, 256), (375, 640))
    rows = [
        replace(scan, values={"dtype": dtype, "depth": depth, "side": side})
        for dtype in (("f32", "f16") if gpu else ("f32",))
        for depth, side in sizes
    ]
    window = replace(scan, job="clamp", values={"min": -1000, "max": 400}, target=Target(1.1 if gpu else 1.2))
    return [*rows, window]


def other_scales(letterbox: Row, gpu: bool) -> list[Row]:
    assert letterbox.target
    row = replace(letterbox, target=Target(1.6) if gpu else letterbox.target.relaxed(NEIGHBOUR_ALLOWANCE))
    sizes = ((375, 500), (600, 800), (719, 1279), (1080, 1920))
    return [*(replace(row, shape=(64, *size, 3)) for size in sizes), replace(row, ragged=True)]


def small_rows(gpu: bool) -> Iterator[Row]:
    if gpu:
        yield Row("xyxy2xywh", "f32", (767, 4), target=Target(seconds=6e-6), back_to_back=True)
        return
    yield Row("flip", "f32", (2, 3), "HW", {"axes": "W"}, Target(seconds=1e-6), back_to_back=True)
    start = Target(seconds=30e-3)
    yield Row("one_image.yaml", "u8", (240, 320, 3), "HWC", target=start, whole_run=True, with_peers=False)
    target = Target(floors=1.1, speedup=2, over="PyTorch")
    sweep = Row("flip", "f32", (), "CHW", target=target, back_to_back=True, one_thread=True)
    for size in FLIP_SIZES:
        for axis in "HW":
            yield replace(sweep, shape=(3, *size), values={"axes": axis}, group="flip sweep, f32, one thread")


def resized(row: Row, **lengths: int) -> Row:
    shape = tuple(lengths.get(letter, row.extent(letter)) for letter in row.layout)
    return replace(row, shape=shape)


def with_channels(row: Row, count: int) -> Row:
    """As many bytes as before, lest the row shrink into the cache. YOLO's channels are classes."""
    values = dict(row.values)
    channels = count
    if "mean" in values:
        values |= statistics(count)
    if "class_num" in values:
        values["class_num"] = count
        channels = len(values["anchors"]) // 2 * (5 + count)
    samples = round(row.extent("N") * row.extent("C") / channels)
    return replace(resized(row, N=samples, C=channels), values=values)


def neighbours(row: Row) -> Iterator[Row]:
    assert row.target
    row = replace(row, target=row.target.relaxed(NEIGHBOUR_ALLOWANCE), with_peers=bool(row.target.over))
    if not row.layout:
        yield replace(row, shape=(row.shape[0] - 1, *row.shape[1:]))
        return
    if row.stem != "letterbox":  # whose odd and ragged rows have a target of their own
        yield resized(row, W=row.extent("W") - 1)
        yield replace(row, ragged=True)
    yield from (with_channels(row, count) for count in (1, 3, 5) if count != row.extent("C"))


def all_rows(gpu: bool, with_neighbours: bool) -> list[Row]:
    kernels = kernel_rows(gpu)
    letterbox = next(row for row in kernels if row.stem == "letterbox")
    rows = [*kernels, *other_scales(letterbox, gpu), *volume_rows(gpu)]
    rows += [*detection_rows(gpu), *small_rows(gpu)]
    if with_neighbours:
        rows += [neighbour for row in kernels for neighbour in neighbours(row)]
    return rows


def size_rows(gpu: bool) -> list[Row]:
    """The five core ops. Samples grow to their usual side, and from there on the batch does."""
    kernels = [replace(row, target=None) for row in kernel_rows(gpu)]

    def last(job: str) -> Row:
        return next(row for row in reversed(kernels) if row.job == job)

    rows = [replace(last("xyxy2xywh"), shape=(2**power, 4)) for power in (*range(4, 23, 2), 23)]
    for row in map(last, ("flip", "normalize", "max_pool", "yolo_box")):
        for power in range(13, 30 if gpu else 28, 2):
            pixels = 2**power / resized(row, N=1, H=1, W=1).input_bytes
            count = math.ceil(pixels / row.extent("H") ** 2)
            side = math.sqrt(pixels / count)
            side = round(side) if side < 16 else 8 * round(side / 8)
            rows.append(resized(row, N=count, H=side, W=side))
    return [replace(row, repeat=repeats(2 * row.input_bytes, gpu)) for row in rows]
