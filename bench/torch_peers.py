"""The ops that are no image steps, in PyTorch and torchvision. Each function is named after a row's kind."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torchvision
from peer_case import Call, Case, Forms, Maker, canonical, in_layout
from recipes import Window, listed
from torch.nn import functional


def on(function: Callable[[Any], Any], layout: str = "") -> Maker:
    """For a function that needs no preparation but, with a layout, the `canonical` view."""

    def make(x: Any) -> Call:
        view = canonical(x, layout) if layout else x
        return lambda: function(view)

    return make


def floats(x: Any) -> Any:
    return x if x.is_floating_point() else x.float()


def box_convert(case: Case) -> Forms:
    source, target = case.step.get("from", "xyxy"), case.step.get("to", "cxcywh")
    # How each format's two halves follow from the two corners.
    halves = {"xyxy": [[1.0, 0], [0, 1]], "cxcywh": [[0.5, 0.5], [-1, 1]], "ltwh": [[1.0, 0], [-1, 1]]}
    mix = torch.tensor(halves[target]) @ torch.tensor(halves[source]).inverse()
    weights = mix.tolist()

    def half(x: Any, a: float, b: float) -> Any:
        if not (a and b):
            return x[..., :2] if a else x[..., 2:]
        return (
            torch.add(x[..., :2], x[..., 2:], alpha=b)
            if a == 1
            else torch.sub(x[..., 2:], x[..., :2])
            if a == -1
            else torch.lerp(x[..., :2], x[..., 2:], b)
        )

    def by_halves(x: Any) -> Any:
        x = floats(x)
        return torch.cat([half(x, *weights[0]), half(x, *weights[1])], -1)

    def by_columns(x: Any) -> Any:
        return torchvision.ops.box_convert(
            floats(x), *(name.replace("ltwh", "xywh") for name in (source, target))
        )

    def by_matrix(x: Any) -> Call:
        x = x.view(-1, 4)
        out = torch.empty_like(floats(x))
        matrix = torch.kron(mix.T.contiguous(), torch.eye(2)).to(out)
        return lambda: torch.mm(floats(x), matrix, out=out)

    yield from case.eager("PyTorch", "matmul", by_matrix)
    yield from case.eager("PyTorch", "halves", on(by_halves))
    yield from case.compiled("halves", on(by_halves))
    yield from case.compiled("columns", on(by_columns))
    yield from case.eager("torchvision", "box_convert", on(by_columns))


def restore_boxes(case: Case) -> Forms:
    """Boxes that come from no image have the scale 1, and take as long as with any other."""
    out = torch.empty_like(case.batch, dtype=torch.promote_types(case.batch.dtype, torch.float32))
    scale, shift = case.constant([1] * 4, out.dtype), case.constant([0] * 4, out.dtype)
    yield from case.eager("PyTorch", "addcmul", on(lambda x: torch.addcmul(shift, x, scale, out=out)))
    yield from case.compiled("x * a + b", on(lambda x: x * scale + shift))


def pool(case: Case) -> Forms:
    row, window = case.row, Window.of(case.step)
    is_max, rank = row.job == "max_pool", len(row.axes)
    options: dict[str, Any] = {"return_indices": row.outputs == 2} if is_max else {}
    if window:
        options |= {"kernel_size": window.kernel, "stride": window.stride, "padding": window.pad}
        options |= {"ceil_mode": window.ceil_mode}
        options |= (
            {"dilation": window.dilation}
            if is_max
            else {"count_include_pad": case.step.get("count_include_pad", False)}
        )
        native = partial(getattr(functional, f"{row.job}{rank}d"), **options)
    else:
        native = partial(getattr(functional, f"adaptive_{row.job}{rank}d"), output_size=1, **options)

    def converted(x: Any) -> Any:
        pooled = native(x.float())
        if not (is_max or x.is_floating_point()):
            return pooled
        return (pooled[0].to(x.dtype), pooled[1]) if row.outputs == 2 else pooled.to(x.dtype)

    def reduced(x: Any) -> Any:
        axes = tuple(range(2, 2 + rank))
        return x.amax(axes, keepdim=True) if is_max else floats(x).mean(axes, keepdim=True)

    function: Callable[[Any], Any] = native if is_max or case.samples[0].is_floating_point() else converted
    try:
        function(canonical(case.samples[0], row.layout)[:, :1, :32, :32])
    except RuntimeError:  # PyTorch has no kernel for this dtype
        function = converted
    yield from case.eager("PyTorch", "pool", on(function, row.layout), layout=row.layout)
    if not window and row.outputs != 2 and row.dtype != "u16":
        function = reduced
        yield from case.eager("PyTorch", "reduce", on(reduced, row.layout), layout=row.layout)
    yield from case.compiled("pool", on(function, row.layout), layout=row.layout)


def standardize(case: Case) -> Forms:
    layout, per_channel = case.row.layout, case.step.get("per_channel", False)
    axes = tuple(range(1 + per_channel, 2 + len(case.row.axes)))

    def by_moments(x: Any) -> Any:
        x = floats(x)
        deviation, mean = torch.std_mean(x, axes, correction=0, keepdim=True)
        return (x - mean).div_(deviation)

    def by_layer_norm(x: Any) -> Call:
        if per_channel and layout.endswith("C"):
            raise NotImplementedError
        rows = x.view(len(canonical(x, layout)) * (case.row.extent("C") if per_channel else 1), -1)
        return lambda: functional.layer_norm(floats(rows), rows.shape[1:], eps=1e-12)

    yield from case.eager("PyTorch", "std_mean", on(by_moments, layout), True, layout=layout)
    yield from case.eager("PyTorch", "layer_norm", by_layer_norm)
    yield from case.compiled("std_mean", on(by_moments, layout), layout=layout)


def channel_mix(case: Case) -> Forms:
    layout, rank = case.row.layout, len(case.row.axes)
    dtype = floats(case.samples[0].view(-1)[:1]).dtype
    matrix, offset = (case.constant(case.step[key], dtype) for key in ("matrix", "offset"))
    weights, convolve = matrix.view(*matrix.shape, *[1] * rank), getattr(functional, f"conv{rank}d")

    def by_product(x: Any) -> Call:
        if layout.endswith("C"):
            return lambda: functional.linear(floats(x), matrix, offset)
        planes = canonical(x, layout).flatten(2)
        column, matrices = offset[:, None], matrix.expand(len(planes), -1, -1)
        return lambda: torch.baddbmm(column, matrices, floats(planes))

    def by_sum(x: Any) -> Any:
        mixed = (floats(x)[:, None] * weights).sum(2) + offset.view(-1, *[1] * rank)
        return in_layout(mixed, layout).contiguous()

    yield from case.eager("PyTorch", "matmul", by_product)
    by_convolution = on(lambda x: convolve(floats(x), weights, offset), layout)
    yield from case.eager("cuDNN" if case.gpu else "PyTorch", "convolution", by_convolution, layout=layout)
    yield from case.compiled("sum", on(by_sum, layout))


def tile(case: Case) -> Forms:
    row, x = case.row, case.batch.view(torch.int16) if case.row.dtype == "u16" else case.batch
    axis, side, overlap = row.layout.index("H"), case.step["size"], case.step["overlap"]
    height, width = (min(side, length) for length in row.size)
    tops, lefts = ([*range(0, length - side, side - overlap), max(0, length - side)] for length in row.size)
    parts = [x.narrow(axis, top, height).narrow(axis + 1, left, width) for top in tops for left in lefts]
    out = torch.stack(parts)
    rows = case.constant(tops, torch.int64).view(-1, 1, 1, 1) + torch.arange(height, device=x.device)[:, None]
    columns = case.constant(lefts, torch.int64).view(-1, 1, 1) + torch.arange(width, device=x.device)

    def gathered(_: Any) -> Any:
        return (x[:, rows, columns].movedim(0, 2).contiguous() if axis else x[rows, columns]).view(
            case.batch.dtype
        )

    yield from case.eager(
        "PyTorch", "stack", on(lambda _: torch.stack(parts, out=out).view(case.batch.dtype))
    )
    yield from case.eager("PyTorch", "gather", on(gathered))
    yield from case.compiled("gather", on(gathered))


def nv12(case: Case) -> Forms:
    """BT.601 of limited range."""
    height, width = case.row.extent("H") * 2 // 3, case.row.extent("W")
    order = 1 if case.step["to"] == "rgb" else -1
    from_u, from_v = (case.constant(weights[::order]) for weights in ([0, -0.392, 2.017], [1.596, -0.813, 0]))

    def convert(x: Any) -> Any:
        frames = x.view(-1, height * 3 // 2, width)
        luma = frames[:, :height].view(-1, height // 2, 2, width // 2, 2, 1).float().sub_(16).clamp_(min=0)
        u, v = frames[:, height:].view(-1, height // 2, 1, width // 2, 1, 2).float().sub_(128).split(1, -1)
        return (
            torch.add(u * from_u + v * from_v, luma, alpha=1.164).round_().clamp_(0, 255).byte().contiguous()
        )

    yield from case.eager("PyTorch", "steps", on(convert), by_samples=True)
    yield from case.compiled("steps", on(convert))


def yolo_box(case: Case) -> Forms:
    ratios = listed(case.step["downsample_ratio"])
    anchors = case.constant(case.step["anchors"]).view(len(ratios), -1, 1, 1, 2)

    def decode(head: Any, number: int = 0) -> tuple[Any, Any]:
        count, _, rows, columns = head.shape
        ratio = ratios[number]
        logits = head.view(count, anchors.shape[1], -1, rows, columns).movedim(2, -1)
        confidence = logits[..., 4:5].sigmoid()
        kept = confidence >= 0.01
        places = logits[..., :4].to(torch.promote_types(head.dtype, torch.float32))
        x = (places[..., 0].sigmoid() + torch.arange(columns, device=head.device)) * ratio
        y = (places[..., 1].sigmoid() + torch.arange(rows, device=head.device)[:, None]) * ratio
        half_width, half_height = (places[..., 2:].exp() * anchors[number] / 2).unbind(-1)
        corners = [
            (x - half_width).clamp(min=0),
            (y - half_height).clamp(min=0),
            (x + half_width).clamp(max=columns * ratio - 1),
            (y + half_height).clamp(max=rows * ratio - 1),
        ]
        boxes = torch.stack(corners, -1) * kept
        scores = logits[..., 5:].sigmoid().mul_(confidence * kept)
        return boxes.contiguous().flatten(1, 3), scores.contiguous().flatten(1, 3)

    def all_heads(_: Any) -> tuple[Any, Any]:
        parts = [decode(head, number) for number, head in enumerate(case.inputs)]
        return torch.cat([part[0] for part in parts], 1), torch.cat([part[1] for part in parts], 1)

    make = on(decode if len(ratios) == 1 else all_heads)
    yield from case.eager("PyTorch", "steps", make, by_samples=len(ratios) == 1)
    yield from case.compiled("steps", make)


def yolo_decode(case: Case) -> Forms:
    family = case.step["format"]
    if family == "yolox":
        levels = [(stride, range(case.step["size"] // stride)) for stride in (8, 16, 32)]
        grid = case.constant([(x, y, stride) for stride, cells in levels for y in cells for x in cells])

    def decode(x: Any) -> tuple[Any, Any]:
        entries = x.mT if family == "v8" else x
        centres, sizes = entries[..., :2].float(), entries[..., 2:4].float()
        if family == "yolox":
            centres, sizes = (centres + grid[:, :2]) * grid[:, 2:], sizes.exp() * grid[:, 2:]
        boxes = torch.cat([torch.add(centres, sizes, alpha=-0.5), torch.add(centres, sizes, alpha=0.5)], -1)
        if family == "v8":
            return boxes.contiguous(), entries[..., 4:].contiguous()
        return boxes, entries[..., 5:].clamp(0, 1).mul_(entries[..., 4:5])

    yield from case.eager("PyTorch", "steps", on(decode))
    yield from case.compiled("steps", on(decode))
