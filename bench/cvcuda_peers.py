"""The work in CV-CUDA. Each public function is named after a row's kind."""

from collections.abc import Callable
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import cvcuda
import torch
from peer_case import Call, Case, Forms, require
from recipes import Affine, Color, Crop, Flip, Pad, Resize, listed
from stages import Arrays, Stages, staged

VERSION = cvcuda.__version__

FILTERS = {name: getattr(cvcuda.Interp, name.upper()) for name in ("nearest", "linear", "cubic", "area")}
FLIP_CODES = {"H": 0, "W": 1, "HW": -1, "": 2}
FORMATS = {
    torch.uint8: {1: cvcuda.Format.U8, 3: cvcuda.Format.RGB8, 4: cvcuda.Format.RGBA8},
    torch.float16: {1: cvcuda.Format.F16, 3: cvcuda.Format.RGBf16, 4: cvcuda.Format.RGBAf16},
    torch.float32: {1: cvcuda.Format.F32, 3: cvcuda.Format.RGBf32, 4: cvcuda.Format.RGBAf32},
}


@cache
def stream() -> Any:
    return cvcuda.as_stream(torch.cuda.current_stream().cuda_stream)


def buffer(x: Any) -> Any:
    """Names no stream: PyTorch's legacy one would make CV-CUDA wait for the whole device."""
    strides, step = [], 1
    for length, stride in zip(x.shape[::-1], x.stride()[::-1], strict=True):
        strides.append(stride if length > 1 else step)  # PyTorch's are arbitrary at length 1
        step = strides[-1] * length
    interface = dict(
        x.__cuda_array_interface__, version=3, stream=torch.cuda.current_stream().cuda_stream or -1
    )
    interface["strides"] = tuple(stride * x.itemsize for stride in strides[::-1])
    return SimpleNamespace(owner=x, __cuda_array_interface__=interface)


def tensor(x: Any, planar: bool = False) -> Any:
    """Of a `canonical` view. One channel counts as interleaved, unless the other operand is `planar`."""
    axes = "DHW"[5 - x.ndim :]
    if not planar and (x.shape[1] == 1 or x.stride(1) == 1):
        return cvcuda.as_tensor(buffer(x.movedim(1, -1)), f"N{axes}C")
    return cvcuda.as_tensor(buffer(x), f"NC{axes}")


def image_batch(arrays: Arrays) -> Any:
    images = [image.movedim(0, -1) for x in arrays for image in x]
    batch = cvcuda.ImageBatchVarShape(len(images))
    batch.pushback([cvcuda.as_image(buffer(x), FORMATS[x.dtype][x.shape[2]]) for x in images])
    return batch


def base_and_scale(action: Affine, channels: int) -> tuple[list[float], list[float]]:
    """For (x - base) * scale."""
    base = [-shift / scale for scale, shift in zip(action.scale, action.shift, strict=True)]
    return listed(base, channels), listed([float(scale) for scale in action.scale], channels)


class Steps(Stages):
    """An operator an action. Samples that differ go through in one call where it takes a batch of images."""

    resizer = "resize"

    def add(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> None:
        self.calls.append(partial(function, *arguments, **options, stream=stream()))

    def numbers(self, values: Any, shape: tuple[int, ...], dtype: Any = torch.int32) -> Any:
        return cvcuda.as_tensor(
            buffer(self.case.constant(values, dtype).view(shape)), "NC" if len(shape) == 2 else "NHWC"
        )

    def makes_batch(self) -> bool:
        return self.interleaved and self.arrays[0].dtype in FORMATS and self.arrays[0].ndim == 4

    def apply(self, function: Callable[..., Any], stage: list[Any], *arguments: Any, **options: Any) -> None:
        """With the same arguments for all samples."""
        together = len(stage) > 1 and self.makes_batch()
        old = self.results_of(stage)
        if together:
            return self.add(function, image_batch(self.arrays), image_batch(old), *arguments, **options)
        for x, y in zip(old, self.arrays, strict=True):
            planar = x.shape[1] > y.shape[1] and not self.interleaved
            self.add(function, tensor(y, planar), tensor(x), *arguments, **options)

    def resize(self, stage: list[Any]) -> None:
        action = stage[0]
        mode, is_area = FILTERS[action.interpolation], action.interpolation == "area"
        if self.resizer == "hq_resize":
            require(not is_area)
            return self.apply(cvcuda.hq_resize_into, stage, antialias=action.antialias, interpolation=mode)
        require(len(action.size) == 2)
        if self.resizer == "tvresize":
            require(not is_area)
            return self.apply(cvcuda.tvresize_into, stage, mode, action.antialias)
        require(not action.antialias)
        self.apply(cvcuda.resize_into, stage, mode)

    def flip(self, stage: list[Any]) -> None:
        require(all(action.axes in FLIP_CODES for action in stage) and self.arrays[0].ndim == 4)
        codes = [FLIP_CODES[action.axes] for action in stage]
        if len(stage) > 1 and self.makes_batch():
            return self.apply(cvcuda.flip_into, stage, self.numbers(codes, (-1, 1)))
        require(len(set(codes)) == 1)
        self.apply(cvcuda.flip_into, stage, codes[0])

    def pad(self, stage: list[Any]) -> None:
        require(self.arrays[0].ndim == 4)
        border = cvcuda.Border.CONSTANT, [float(stage[0].fill)] * 4
        if len(stage) > 1 and self.makes_batch():
            top, left = (
                self.numbers([action.before[axis] for action in stage], (1, 1, -1, 1)) for axis in (0, 1)
            )
            return self.apply(cvcuda.copymakeborder_into, stage, *border, top=top, left=left)
        for action, x, y in zip(stage, self.results_of(stage), self.arrays, strict=True):
            top, left = action.before
            self.add(cvcuda.copymakeborder_into, tensor(y), tensor(x), *border, top=top, left=left)

    def color(self, stage: list[Any]) -> None:
        code = getattr(cvcuda.ColorConversion, f"{stage[0].source}2{stage[0].target}".upper())
        self.apply(cvcuda.cvtcolor_into, stage, code)

    def affine(self, stage: list[Any]) -> None:
        """The layout changes first, while the values are small."""
        action = stage[0]
        self.lay_out(densely=False)
        for x, y in zip(self.results_of(stage), self.arrays, strict=True):
            x, y = x.flatten(2, -2), y.flatten(2, -2)  # a volume as a tall image
            if len(action.scale) == 1:
                self.add(cvcuda.convertto_into, tensor(y), tensor(x), action.scale[0], action.shift[0])
                continue
            if x.dtype != y.dtype:
                self.add(cvcuda.convertto_into, tensor(y), tensor(x))
                x = y
            self.add(cvcuda.normalize_into, tensor(y), tensor(x), *base_and_scale(action, y.shape[1]))

    def copy(self, old: Arrays) -> None:
        require(old[0].ndim == 4)
        for x, y in zip(old, self.arrays, strict=True):
            if x.shape[1] > 1 and (x.stride(1) == 1) != self.interleaved:
                self.add(cvcuda.reformat_into, tensor(y), tensor(x))
            else:
                self.add(
                    cvcuda.customcrop_into, tensor(y), tensor(x), cvcuda.RectI(0, 0, x.shape[3], x.shape[2])
                )

    def take_last(self, *kinds: type) -> list[Any]:
        """Takes the last stage off the list, if it is of such a kind, and otherwise gives no actions."""
        return self.stages.pop() if self.stages and isinstance(self.stages[-1][0], kinds) else []

    def final_batch(self, shape: tuple[int, ...], action: Affine) -> Arrays:
        self.interleaved = self.made.layout.endswith("C")
        return self.new([shape] * len(self.arrays), getattr(torch, action.dtype.replace("f", "float")))


class HighQuality(Steps):
    resizer = "hq_resize"


class AsTorchvision(Steps):
    resizer = "tvresize"


class FusedResize(Steps):
    """Its one operator for a resize, a crop, a swap of channels, a conversion and the layout."""

    def build(self) -> None:
        affine, color, crop, resize = (self.take_last(kind) for kind in (Affine, Color, Crop, Resize))
        if not (affine and resize) or (color and color[0].target != "bgr"):
            raise NotImplementedError
        action, sampling = affine[0], resize[0]
        require(all(own.size == sampling.size for own in resize) and all(own == crop[0] for own in crop))
        require(sampling.interpolation in ("linear", "nearest") and not sampling.antialias)
        self.follow(self.stages)
        self.suited(resize)
        require(self.makes_batch() and self.arrays[0].dtype == torch.uint8 and action.dtype in ("f16", "f32"))
        channels = self.arrays[0].shape[1]
        require(channels < 4)
        start, size = (crop[0].start, crop[0].size) if crop else ((0, 0), sampling.size)
        old = self.final_batch((channels, *size), action)
        source, out = tensor(old[0]) if len(old) == 1 else image_batch(old), tensor(self.whole)
        options = {"manip": cvcuda.ChannelManip.REVERSE if color else cvcuda.ChannelManip.NO_OP}
        options |= {"scale": action.scale[0], "offset": action.shift[0]} if len(action.scale) == 1 else {}
        geometry = sampling.size[::-1], FILTERS[sampling.interpolation], start[::-1]
        self.add(cvcuda.resize_crop_convert_reformat_into, out, source, *geometry, **options)
        if len(action.scale) > 1:
            self.add(cvcuda.normalize_into, out, out, *base_and_scale(action, channels))


class FusedTail(Steps):
    """Its one operator for a crop or a pad, a flip, normalising and the layout."""

    def build(self) -> None:
        affine, flip, frame = self.take_last(Affine), self.take_last(Flip), self.take_last(Crop, Pad)
        if (
            not affine
            or affine[0].dtype not in ("f16", "f32")
            or any(own.axes not in FLIP_CODES for own in flip)
        ):
            raise NotImplementedError
        if any(isinstance(stage[0], Resize) and stage[0].antialias for stage in self.stages):
            self.resizer = "tvresize"
        self.follow(self.stages)
        require(self.makes_batch())
        samples = [image for x in self.arrays for image in x]

        def rectangle(action: Crop | Pad | None, height: int, width: int) -> tuple[int, ...]:
            if isinstance(action, Crop):
                return (*action.start[::-1], *action.size[::-1])
            (top, left), (bottom, right) = (action.before, action.after) if action else ((0, 0), (0, 0))
            return -left, -top, left + width + right, top + height + bottom

        count, channels = len(samples), len(samples[0])
        rectangles = [
            rectangle(own, *x.shape[1:]) for own, x in zip(listed(frame or None, count), samples, strict=True)
        ]
        require(len({own[2:] for own in rectangles}) == 1)
        codes = listed([FLIP_CODES[own.axes] for own in flip or [Flip("")]], count)
        source = image_batch(self.final_batch((channels, *rectangles[0][:1:-1]), affine[0]))
        places = self.numbers(rectangles, (-1, 1, 1, 4)), self.numbers(codes, (-1, 1))
        values = [
            self.numbers(own, (1, 1, 1, -1), torch.float32) for own in base_and_scale(affine[0], channels)
        ]
        border = {"border": cvcuda.Border.CONSTANT, "bvalue": getattr(frame[0], "fill", 0) if frame else 0}
        self.add(
            cvcuda.crop_flip_normalize_reformat_into, tensor(self.whole), source, *places, *values, **border
        )


def image(case: Case) -> Forms:
    row = case.row
    if row.dtype not in ("u8", "u16", "i16", "f16", "f32") or row.extent("C") not in (1, 3, 4):
        return
    stages = Steps(case).stages
    if any(isinstance(stage[0], Affine) and stage[0].dtype in ("bf16", "f64", "i64") for stage in stages):
        return
    resizes = [stage[0] for stage in stages if isinstance(stage[0], Resize)]
    forms: dict[str, type[Steps]] = {"steps": Steps, "fused resize": FusedResize, "fused tail": FusedTail}
    forms |= {"hq_resize": HighQuality, "tvresize": AsTorchvision} if resizes else {}
    for name, make in forms.items():
        # hq_resize has other cubic weights, and `area` differs from Foveal's where it enlarges.
        approximate = any(
            own.interpolation == "area" or (own.interpolation, name) == ("cubic", "hq_resize")
            for own in resizes
        )
        yield from staged(case, "CV-CUDA", name, make, approximate)
    cvcuda.clear_cache()  # which holds on to the arrays


def nv12(case: Case) -> Forms:
    height, width = case.row.extent("H") * 2 // 3, case.row.extent("W")
    code = getattr(cvcuda.ColorConversion, f"YUV2{case.step['to'].upper()}_NV12")

    def make(x: Any) -> Call:
        frames = x.view(-1, 1, height * 3 // 2, width)
        out = x.new_empty(len(frames), height, width, 3)
        target, source = tensor(out.movedim(-1, 1)), tensor(frames)

        def call() -> Any:
            cvcuda.cvtcolor_into(target, source, code, stream=stream())
            return out

        return call

    return case.whole("CV-CUDA", "cvtcolor", make)
