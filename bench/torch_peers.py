"""The workloads in PyTorch and torchvision. Each function is named after a row's job."""

from typing import Any

import torch
import torchvision
from peer_case import Case, Forms
from torch.nn import functional
from torchvision.transforms.v2 import functional as vision


def letterbox_frame(height: int, width: int) -> tuple[int, int, int, int]:
    """The rows and columns of the content, and the padding above it and to its left."""
    rows, columns = (round(side * 640 / max(height, width)) for side in (height, width))
    return rows, columns, (640 - rows) // 2, (640 - columns) // 2


def channels_first(x: Any, layout: str = "NHWC") -> Any:
    """A view: PyTorch sees from the strides that channels are last, and picks those kernels."""
    return x.movedim(layout.index("C"), 1)


def scale_and_shift(case: Case, full_scale: float) -> tuple[Any, Any]:
    mean, std = (case.constant(case.row.values[key]).view(1, -1, 1, 1) for key in ("mean", "std"))
    return 1 / (std * full_scale), -mean / std


def vision_tail(case: Case, x: Any) -> Any:
    floats = vision.to_dtype(x.contiguous(), torch.float32, scale=True)
    mean, std = case.row.values["mean"], case.row.values["std"]
    return vision.normalize(floats, mean, std, inplace=True).to(case.result_dtype)


def flip(case: Case) -> Forms:
    axes = (case.row.layout.index(case.row.values["axes"]),)
    yield from case.eager("PyTorch", "flip", lambda x: x.flip(axes))
    yield from case.compiled("flip", lambda x: x.flip(axes))


def normalize(case: Case) -> Forms:
    scale, shift = scale_and_shift(case, 1)
    out = torch.empty_like(case.batch)
    yield from case.eager("PyTorch", "addcmul", lambda x: torch.addcmul(shift, x, scale, out=out))
    yield from case.compiled("x * a + b", lambda x: x * scale + shift)
    mean, std = case.row.values["mean"], case.row.values["std"]
    yield from case.eager("torchvision", "v2", lambda x: vision.normalize(x, mean, std), by_samples=True)


def to_tensor(case: Case) -> Forms:
    scale, shift = scale_and_shift(case, 255)
    out = torch.empty(channels_first(case.batch).shape, device=case.device)
    yield from case.eager(
        "PyTorch", "addcmul", lambda x: torch.addcmul(shift, channels_first(x), scale, out=out)
    )
    yield from case.eager(
        "PyTorch", "in place", lambda x: out.copy_(channels_first(x)).mul_(scale).add_(shift)
    )
    yield from case.compiled("x * a + b", lambda x: (channels_first(x) * scale + shift).contiguous())
    yield from case.eager("torchvision", "v2", lambda x: vision_tail(case, channels_first(x)), True)


def xyxy2xywh(case: Case) -> Forms:
    def by_halves(x: Any) -> Any:
        return torch.cat([(x[:, :2] + x[:, 2:]) / 2, x[:, 2:] - x[:, :2]], 1)

    def by_columns(x: Any) -> Any:
        return torchvision.ops.box_convert(x, "xyxy", "cxcywh")

    matrix = case.constant([[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]])
    out = torch.empty_like(case.batch)
    yield from case.eager("PyTorch", "matmul", lambda x: torch.mm(x, matrix, out=out))
    yield from case.eager("PyTorch", "halves", by_halves)
    yield from case.compiled("halves", by_halves)
    yield from case.compiled("columns", by_columns)
    yield from case.eager("torchvision", "box_convert", by_columns)


def pooling(case: Case, **options: Any) -> Forms:
    layout, values = case.row.layout, case.row.values
    pool = getattr(functional, f"{case.row.job}{len(layout) - 2}d")
    window = (values["kernel"], values.get("stride", values["kernel"]), values.get("pad", 0))

    def pooled(x: Any) -> Any:
        return pool(channels_first(x, layout), *window, **options)

    yield from case.eager("PyTorch", "", pooled)
    yield from case.compiled("", pooled)


def max_pool(case: Case) -> Forms:
    return pooling(case, return_indices=case.row.outputs == 2)


def avg_pool(case: Case) -> Forms:
    return pooling(case)


def yolo_box(case: Case) -> Forms:
    anchors = case.constant(case.row.values["anchors"]).view(-1, 1, 1, 2)
    ratio = case.row.values["downsample_ratio"]

    def decode(head: Any) -> Any:
        count, _, rows, columns = head.shape
        logits = head.view(count, len(anchors), -1, rows, columns).movedim(2, -1)
        confidence = logits[..., 4:5].sigmoid()
        kept = confidence >= 0.01
        x = (logits[..., 0].sigmoid() + torch.arange(columns, device=head.device)) * ratio
        y = (logits[..., 1].sigmoid() + torch.arange(rows, device=head.device)[:, None]) * ratio
        half_width, half_height = (logits[..., 2:4].exp() * anchors / 2).unbind(-1)
        corners = [
            (x - half_width).clamp(min=0),
            (y - half_height).clamp(min=0),
            (x + half_width).clamp(max=columns * ratio - 1),
            (y + half_height).clamp(max=rows * ratio - 1),
        ]
        boxes = torch.stack(corners, -1) * kept
        scores = logits[..., 5:].sigmoid().mul_(confidence * kept)
        return boxes.contiguous().flatten(1, 3), scores.contiguous().flatten(1, 3)

    yield from case.eager("PyTorch", "", decode, by_samples=True)
    yield from case.compiled("", decode)


def image_chain(case: Case, geometry: Any, vision_geometry: Any) -> Forms:
    """Both geometries take NCHW views with channels last. The CPU resizes bytes; a GPU needs floats."""
    scale, shift = scale_and_shift(case, 255)
    dtype = case.result_dtype

    def in_steps(x: Any) -> Any:
        placed = geometry(channels_first(x).to(dtype) if case.gpu else channels_first(x))
        planes = placed.to(dtype, memory_format=torch.contiguous_format).contiguous()
        return torch.addcmul(shift, planes, scale, out=planes)

    def at_once(x: Any) -> Any:
        return (geometry(channels_first(x).float()) * scale + shift).to(dtype).contiguous()

    yield from case.eager("PyTorch", "interpolate", in_steps, by_samples=True)
    yield from case.compiled("interpolate", at_once)
    yield from case.eager(
        "torchvision", "v2", lambda x: vision_tail(case, vision_geometry(channels_first(x))), by_samples=True
    )


def letterbox(case: Case) -> Forms:
    def geometry(x: Any) -> Any:
        rows, columns, top, left = letterbox_frame(x.shape[2], x.shape[3])
        content = functional.interpolate(x, (rows, columns), mode="bilinear").flip(3)
        return functional.pad(content, (640 - columns - left, left, top, 640 - rows - top), value=114)

    def vision_geometry(x: Any) -> Any:
        rows, columns, top, left = letterbox_frame(x.shape[2], x.shape[3])
        content = vision.horizontal_flip(vision.resize(x, [rows, columns], antialias=False))
        return vision.pad(content, [640 - columns - left, top, left, 640 - rows - top], fill=114)

    return image_chain(case, geometry, vision_geometry)


def classify(case: Case) -> Forms:
    def geometry(x: Any) -> Any:
        size = [side * 256 // min(x.shape[2], x.shape[3]) for side in x.shape[2:]]
        top, left = (round((side - 224) / 2) for side in size)
        resized = functional.interpolate(x, size, mode="bilinear", antialias=True)
        return resized[:, :, top : top + 224, left : left + 224]

    return image_chain(case, geometry, lambda x: vision.center_crop(vision.resize(x, [256]), [224, 224]))


def clamp(case: Case) -> Forms:
    low, high = case.row.values["min"], case.row.values["max"]
    out = torch.empty_like(case.batch)
    yield from case.eager("PyTorch", "clamp", lambda x: torch.clamp(x, low, high, out=out))
    yield from case.compiled("clamp", lambda x: x.clamp(low, high))


def scan(case: Case) -> Forms:
    """PyTorch resamples only floats. It is spared the rounding to i16 that follows in Foveal."""
    depth, side = case.row.values["depth"], case.row.values["side"]
    floats = torch.empty(case.batch.shape, device=case.device)

    def windowed(x: Any) -> Any:
        resized = functional.interpolate(x[None, None], (depth, side, side), mode="trilinear")
        return resized.clamp_(-1000, 400).add_(300).mul_(1 / 400).to(case.result_dtype)

    yield from case.eager("PyTorch", "interpolate", lambda x: windowed(floats.copy_(x)))
    yield from case.compiled("interpolate", lambda x: windowed(x.float()))
