"""xyxy2xywh as a plain Triton kernel."""

from typing import Any

import torch
import triton
import triton.language as tl
from peer_case import Call, Case, Forms

VERSION = triton.__version__


def to_centres(source: tl.tensor, target: tl.tensor, count: tl.tensor, BOXES: tl.constexpr) -> None:
    places = tl.program_id(0) * (4 * BOXES) + tl.arange(0, 4 * BOXES)
    inside = places < 4 * count
    xs, ys = tl.split(tl.reshape(tl.load(source + places, inside).to(target.dtype.element_ty), (BOXES, 2, 2)))
    left, right = tl.split(xs)
    top, bottom = tl.split(ys)
    boxes = tl.join(tl.join((left + right) * 0.5, right - left), tl.join((top + bottom) * 0.5, bottom - top))
    tl.store(target + places, tl.reshape(boxes, (4 * BOXES,)), inside)


KERNEL = triton.jit(to_centres, do_not_specialize=["count"])


def box_convert(case: Case) -> Forms:
    if (case.step.get("from", "xyxy"), case.step.get("to", "cxcywh")) != ("xyxy", "cxcywh"):
        return

    def make(x: Any) -> Call:
        out = torch.empty_like(x, dtype=x.dtype if x.is_floating_point() else torch.float32)
        count, boxes = x.numel() // 4, 1024 // x.itemsize  # 32 bytes a thread
        launch = KERNEL[(triton.cdiv(count, boxes),)]

        def call() -> Any:
            launch(x, out, count, boxes)
            return out

        return call

    yield from case.whole("Triton", "plain", make)
