"""The work in OpenCV, on the CPU. Each public function is named after a row's kind."""

import random
from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np
from peer_case import Call, Case, Form, Forms, canonical, require
from recipes import Action, Affine, Clamp, Color, Crop, Flip, Pad, Resize, listed, recipe

VERSION = cv2.__version__

DEPTHS = {"u8": cv2.CV_8U, "u16": cv2.CV_16U, "i16": cv2.CV_16S, "f32": cv2.CV_32F, "f64": cv2.CV_64F}
TYPES = {"u8": np.uint8, "u16": np.uint16, "i16": np.int16, "f32": np.float32, "f64": np.float64}
FILTERS = {"nearest": cv2.INTER_NEAREST_EXACT, "linear": cv2.INTER_LINEAR, "cubic": cv2.INTER_CUBIC}
FILTERS |= {"area": cv2.INTER_AREA}

Function = Callable[[Any, Any], Any]  # of an image and the array to write to, or None


def scaled(scale: float, shift: float, depth: int) -> Function:
    """Python has no convertTo."""
    return lambda x, out: cv2.addWeighted(x, scale, x, 0, shift, out, depth)


def spelt(action: Action, channels: int) -> list[Function]:
    """`channels` are those of one array."""
    match action:
        case Crop(_, (top, left), (height, width)):
            return [lambda x, _: x[top : top + height, left : left + width]]
        case Pad((top, left), (bottom, right), fill):
            return [
                lambda x, out: cv2.copyMakeBorder(
                    x, top, bottom, left, right, cv2.BORDER_CONSTANT, out, (fill,) * 4
                )
            ]
        case Flip("H" | "W" | "HW" as axes):
            code = {"H": 0, "W": 1, "HW": -1}[axes]
            return [lambda x, out: cv2.flip(x, code, out)]
        case Resize(source, size, interpolation, False):
            shrinks = all(new <= old for new, old in zip(size, source, strict=True))
            require(interpolation != "area" or (shrinks and channels <= 4))
            return [lambda x, out: cv2.resize(x, size[::-1], out, 0, 0, FILTERS[interpolation])]
        case Color(source, target):
            code = getattr(cv2, f"COLOR_{source}2{target}".upper())
            return [lambda x, out: cv2.cvtColor(x, code, out)]
        case Clamp(low, high):
            return [lambda x, out: x.clip(low, high, out)]
        case Affine([scale], [shift], dtype) if dtype in DEPTHS:
            return [scaled(scale, shift, DEPTHS[dtype])]
        case Affine(scales, shifts, dtype) if dtype in DEPTHS and channels <= 4:
            matrix = np.column_stack([np.diag(scales), shifts])
            return [scaled(1, 0, DEPTHS[dtype]), lambda x, out: cv2.transform(x, matrix, out)]
    raise NotImplementedError


def chained(functions: list[Function], x: Any, out: Any) -> Any:
    for function in functions[:-1]:
        x = function(x, None)
    return functions[-1](x, out)


def copied(x: Any, out: Any) -> Any:
    out[...] = x
    return out


def for_channel(actions: list[Action], channel: int) -> list[Action]:
    def own(values: list[float]) -> list[float]:
        return [values[channel % len(values)]]

    return [Affine(own(a.scale), own(a.shift), a.dtype) if isinstance(a, Affine) else a for a in actions]


def in_steps(case: Case, draws: random.Random, sample: Any) -> Call:
    """Interleaved channels go through together, and planes one by one."""
    view = canonical(sample, case.row.layout)[0]
    made = recipe(case.row, view.shape[1:], draws)
    require(made.dtype in DEPTHS and made.layout.strip("NC") == "HW")
    actions, channels = made.actions, len(view)
    interleaved, to_planes = case.row.layout.endswith("C") or channels == 1, not made.layout.endswith("C")
    has_color = any(isinstance(action, Color) for action in actions)
    require(channels <= 128 or (to_planes and not interleaved))
    require(interleaved or not has_color)
    require(not has_color or case.row.dtype in ("u8", "u16", "f32"))

    def functions(part: list[Action], channels: int, last: bool) -> list[Function]:
        listing = [function for action in part for function in spelt(action, channels)]
        return [*listing, copied] if not part or (last and isinstance(part[-1], Crop)) else listing

    shape = (made.channels, *made.size) if to_planes else (*made.size, made.channels)
    out = np.empty(shape, TYPES[made.dtype])
    if not interleaved:
        planes = view.numpy()
        if actions == [Flip("W")] and to_planes:
            return partial(cv2.flip, planes.reshape(-1, made.size[1]), 1, out.reshape(-1, made.size[1]))
        chains = [functions(for_channel(actions, i), 1, True) for i in range(channels)]
        if not to_planes:
            return lambda: cv2.merge(
                [chained(c, p, None) for c, p in zip(chains, planes, strict=True)]
                if actions
                else list(planes),
                out,
            )
        return lambda: list(map(chained, chains, planes, out))
    pixels = view.permute(1, 2, 0).numpy()
    pixels = pixels[..., 0] if channels == 1 else pixels
    if made.channels == 1 or not to_planes:
        return partial(
            chained,
            functions(actions, channels, True),
            pixels,
            out.reshape(made.size) if made.channels == 1 else out,
        )
    tail = actions[-1:] if actions and isinstance(actions[-1], Affine) else []
    head = [
        function for action in actions[: len(actions) - len(tail)] for function in spelt(action, channels)
    ]
    targets = list(out)
    if not tail:
        return partial(chained, [*head, lambda x, _: list(cv2.split(x, targets))], pixels, None)
    chains = [functions(for_channel(tail, i), 1, True) for i in range(made.channels)]
    return partial(
        chained, [*head, lambda x, _: list(map(chained, chains, cv2.split(x), targets))], pixels, None
    )


def blob(case: Case) -> Forms:
    """cv2.dnn's one call from bytes to f32 planes. It cannot flip, which letterbox.yaml spares it."""
    row = case.row
    made = recipe(row, row.size, random.Random(0))
    steps = [step for step in row.steps if not (step["op"] == "flip" and row.job == "letterbox.yaml")]
    resizes = steps[0].keys() == {"op", "size"} and steps[0]["op"] in ("resize", "letterbox")
    values = [step["op"] for step in steps[resizes:]]
    last = made.actions[-1] if made.actions else None
    if not (
        isinstance(last, Affine) and "to_tensor" in values and {*values} <= {"to_tensor", "normalize", "cast"}
    ):
        return
    if (
        (row.dtype, made.dtype, row.layout[-1]) != ("u8", "f32", "C")
        or made.channels > 4
        or (row.ragged and not resizes)
    ):
        return
    settings = cv2.dnn.Image2BlobParams()
    settings.size = made.size[::-1]
    settings.scalefactor = tuple(listed(last.scale, made.channels))
    settings.mean = tuple(
        listed([-b / a for a, b in zip(last.scale, last.shift, strict=True)], made.channels)
    )
    boxed = steps[0]["op"] == "letterbox"
    settings.paddingmode = cv2.dnn.DNN_PMODE_LETTERBOX if boxed else cv2.dnn.DNN_PMODE_NULL
    settings.borderValue = (114,) * made.channels

    def make(samples: list[Any]) -> Call:
        images = [sample.numpy().reshape(sample.shape[-3:]) for sample in samples]
        out = np.empty((len(images), made.channels, *made.size), np.float32)
        return partial(cv2.dnn.blobFromImagesWithParams, images, out, settings)

    # Its letterbox rounds the content's size in another way.
    yield Form("OpenCV blob", "batch", make(case.samples), approximate=boxed)
    yield from case.each("OpenCV", "blob", lambda sample: make([sample]), approximate=boxed)


def image(case: Case) -> Forms:
    if case.row.axes != "HW" or case.row.dtype not in DEPTHS or case.row.back_to_back:
        return
    is_random = recipe(case.row, case.row.size, random.Random(0)).is_random
    yield from case.each("OpenCV", "steps", partial(in_steps, case, random.Random(0)), approximate=is_random)
    yield from blob(case)


def nv12(case: Case) -> Forms:
    code = getattr(cv2, f"COLOR_YUV2{case.step['to'].upper()}_NV12")

    def make(sample: Any) -> Call:
        frame = sample.numpy().reshape(sample.shape[-2:])
        return partial(cv2.cvtColor, frame, code, cv2.cvtColor(frame, code))

    return case.each("OpenCV", "cvtColor", make)


def channel_mix(case: Case) -> Forms:
    matrix = np.column_stack([case.step["matrix"], case.step["offset"]])

    def make(sample: Any) -> Call:
        require(case.row.layout.endswith("HWC") and case.row.dtype in DEPTHS)
        pixels = sample.numpy().reshape(-1, *sample.shape[-2:])
        functions = [] if sample.is_floating_point() else [scaled(1, 0, cv2.CV_32F)]
        functions.append(lambda x, out: cv2.transform(x, matrix, out))
        return partial(chained, functions, pixels, chained(functions, pixels, None))

    return case.each("OpenCV", "transform", make)
