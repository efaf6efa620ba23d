"""The work in NPP, the CUDA toolkit's image library. Each public function is named after a row's kind."""

import ctypes
import os
from collections.abc import Iterator
from ctypes import c_float, c_int, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import torch
from peer_case import DTYPES, Call, Case, Forms, require
from recipes import LUMA
from stages import Arrays, Stages, staged

FOLDER = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "lib64"
MAJOR = str(torch.version.cuda).partition(".")[0]

# The core, geometry, copies and conversions, colour, and thresholds.
LIBRARIES = [
    ctypes.CDLL(str(FOLDER / f"libnpp{name}.so.{MAJOR}")) for name in ("c", "ig", "idei", "icc", "itc")
]
VERSION = "{}.{}.{}".format(
    *ctypes.CFUNCTYPE(ctypes.POINTER(c_int))(("nppGetLibVersion", LIBRARIES[0]))()[:3]
)

TYPES = {
    torch.uint8: "8u",
    torch.uint16: "16u",
    torch.int16: "16s",
    torch.float16: "16f",
    torch.float32: "32f",
}
SCALARS: dict[str, Any] = {
    "8u": ctypes.c_uint8,
    "16u": ctypes.c_uint16,
    "16s": ctypes.c_int16,
    "32f": c_float,
}
FILTERS = {"nearest": 1, "linear": 2, "cubic": 4, "area": 8}
AXES = {"H": 0, "W": 1, "HW": 2}
ROUND_TO_NEAREST = 0

# Its offsets have 32 bits, and its grids a limited height.
MOST_BYTES, MOST_ROWS = 2**30, 2**18


class Size(ctypes.Structure):
    _fields_ = (("width", c_int), ("height", c_int))


class Rect(ctypes.Structure):
    _fields_ = (("x", c_int), ("y", c_int), ("width", c_int), ("height", c_int))


class StreamContext(ctypes.Structure):
    _fields_ = (
        ("stream", c_void_p),
        *((name, c_int) for name in ("device", "multiprocessors", "threads_each", "threads_a_block")),
        ("shared_bytes_a_block", ctypes.c_size_t),
        *((name, c_int) for name in ("major", "minor", "stream_flags", "reserved")),
    )


@cache
def context() -> StreamContext:
    gpu = torch.cuda.get_device_properties(0)
    threads = gpu.multi_processor_count, gpu.max_threads_per_multi_processor, 1024
    return StreamContext(
        torch.cuda.current_stream().cuda_stream, 0, *threads, 48 * 1024, gpu.major, gpu.minor
    )


def bound(name: str, *arguments: Any) -> Call:
    """NotImplementedError where NPP has no function for the dtype and the channels in the name."""
    found = [getattr(library, f"nppi{name}_Ctx", None) for library in LIBRARIES]
    function = next(filter(None, found), None)
    if function is None:
        raise NotImplementedError
    arguments = (*arguments, context())

    def call() -> None:
        if (status := function(*arguments)) < 0:
            raise RuntimeError(f"nppi{name} gave {status}")

    return call


class Image:
    """Of a view with the axes H, W and C."""

    def __init__(self, x: Any) -> None:
        height, width, channels = x.shape
        self.step = (x.stride(0) if height > 1 else width * channels) * x.itemsize
        require(height * self.step < 2 * MOST_BYTES and x.dtype in TYPES)
        self.address = x.data_ptr()
        self.at = c_void_p(self.address), self.step
        self.size, self.rect = Size(width, height), Rect(0, 0, width, height)
        self.type = TYPES[x.dtype]
        self.format = f"{self.type}_C{channels}"
        self.channels = channels


def addresses(images: list[Image]) -> Any:
    return (c_void_p * len(images))(*(image.address for image in images))


class Npp(Stages):
    def images(self, x: Any) -> Any:
        """A view [images, H, W, C], in which planes count as images."""
        if self.interleaved:
            return x.movedim(1, -1)
        return x.view(-1, *x.shape[2:], 1)

    def pairs(self, stage: list[Any], old: Arrays) -> list[tuple[Any, Image, Image]]:
        return [
            (action, Image(source), Image(target))
            for action, x, y in zip(stage, old, self.arrays, strict=True)
            for source, target in zip(self.images(x), self.images(y), strict=True)
        ]

    def rows(self, old: Arrays, as_values: bool = False) -> Iterator[tuple[Image, Image]]:
        """For work that treats rows alike: a batch as a few tall images, of one channel if `as_values`."""
        for both in zip(old, self.arrays, strict=True):
            x, y = (self.images(own).flatten(2)[..., None] if as_values else self.images(own) for own in both)
            if not x.is_contiguous():
                yield from zip(map(Image, x), map(Image, y), strict=True)
                continue
            count = min(MOST_ROWS, MOST_BYTES // max(x[0, 0].nbytes, y[0, 0].nbytes))
            sources, targets = (map(Image, own.flatten(0, 1).split(count)) for own in (x, y))
            yield from zip(sources, targets, strict=True)

    def add(self, name: str, *arguments: Any) -> None:
        self.calls.append(bound(name, *arguments))

    def table(self, entries: list[list[int]], dtype: Any = torch.int64) -> c_void_p:
        """A batch's list in the GPU's memory. With 64 bits an entry, an int and its padding take one."""
        self.kept.append(self.case.constant(entries, dtype))
        return c_void_p(self.kept[-1].data_ptr())

    def pointer_table(self, pairs: list[tuple[Any, Image, Image]]) -> c_void_p:
        return self.table([[x.address, x.step, y.address, y.step] for _, x, y in pairs])

    def flip(self, stage: list[Any]) -> None:
        axes = stage[0].axes
        if axes == "C":
            return self.swap(self.results_of(stage))
        require(all(action.axes in (*AXES, "") for action in stage))
        old = self.results_of(stage)
        if all(action.axes == "W" for action in stage):
            for x, y in self.rows(old):
                self.add(f"Mirror_{x.format}R", *x.at, *y.at, x.size, AXES["W"])
            return
        pairs = self.pairs(stage, old)
        first = pairs[0][1]
        if len(stage) == 1 < len(pairs) < 2**16 and first.type == "32f":
            return self.add(
                f"MirrorBatch_{first.format}R", first.size, AXES[axes], self.pointer_table(pairs), len(pairs)
            )
        for action, x, y in pairs:
            if action.axes:
                self.add(f"Mirror_{x.format}R", *x.at, *y.at, x.size, AXES[action.axes])
            else:
                self.add(f"Copy_{x.format}R", *x.at, *y.at, x.size)

    def resize(self, stage: list[Any]) -> None:
        action, mode = stage[0], FILTERS[stage[0].interpolation]
        shrinks = all(new < old for own in stage for new, old in zip(own.size, own.source, strict=True))
        require(not action.antialias and (shrinks or action.interpolation != "area"))
        pairs = self.pairs(stage, self.results_of(stage))
        _, x, y = pairs[0]
        if not 1 < len(pairs) < 2**16 or x.type not in ("8u", "16f", "32f"):
            for _, x, y in pairs:
                self.add(f"Resize_{x.format}R", *x.at, x.size, x.rect, *y.at, y.size, y.rect, mode)
        elif len(stage) == 1 and x.type != "16f":
            self.add(
                f"ResizeBatch_{x.format}R",
                x.size,
                x.rect,
                y.size,
                y.rect,
                mode,
                self.pointer_table(pairs),
                len(pairs),
            )
        else:
            sides = [[pair[side] for pair in pairs] for side in (1, 2)]
            lists = [
                self.table([[i.address, i.step | i.size.width << 32, i.size.height] for i in own])
                for own in sides
            ]
            areas = [
                [0, 0, a.size.width, a.size.height, 0, 0, b.size.width, b.size.height] for _, a, b in pairs
            ]
            most = max(area[6] for area in areas), max(area[7] for area in areas)
            self.add(
                f"ResizeBatch_{x.format}R_Advanced",
                *most,
                *lists,
                self.table(areas, torch.int32),
                len(pairs),
                mode,
            )

    def pad(self, stage: list[Any]) -> None:
        for action, x, y in self.pairs(stage, self.results_of(stage)):
            require(x.type in SCALARS)
            scalar = SCALARS[x.type]
            fill = scalar(action.fill) if x.channels == 1 else (scalar * 4)(*[action.fill] * 4)
            self.add(f"CopyConstBorder_{x.format}R", *x.at, x.size, *y.at, y.size, *action.before, fill)

    def swap(self, old: Arrays) -> None:
        require(self.interleaved)
        for x, y in self.rows(old):
            self.add(f"SwapChannels_{x.format}R", *x.at, *y.at, x.size, (c_int * 4)(*range(x.channels)[::-1]))

    def color(self, stage: list[Any]) -> None:
        require(self.interleaved)
        source, target, old = stage[0].source, stage[0].target, self.results_of(stage)
        if "gray" not in (source, target):
            return self.swap(old)
        for x, y in self.rows(old):
            if source == "gray":
                self.add(f"Dup_{x.format}C3R", *x.at, *y.at, x.size)
            else:
                weights = (c_float * 3)(*(LUMA if source == "rgb" else LUMA[::-1]))
                self.add(f"ColorToGray_{x.format}C1R", *x.at, *y.at, x.size, weights)

    def clamp(self, stage: list[Any]) -> None:
        for x, y in self.rows(self.results_of(stage), as_values=True):
            require(x.type in SCALARS)
            low, high = (SCALARS[x.type](limit) for limit in (stage[0].low, stage[0].high))
            self.add(f"Threshold_LTValGTVal_{x.format}R", *x.at, *y.at, x.size, low, low, high, high)

    def affine(self, stage: list[Any]) -> None:
        """NPP needs a pass each for dtype, layout, scale and shift, so PyTorch's one pass does those."""
        action = stage[0]
        if action.is_identity:
            for x, y in self.rows(self.results_of(stage), as_values=True):
                rounding = [ROUND_TO_NEAREST] if x.type == "32f" else []
                self.add(f"Convert_{x.type}{y.type}_C1R", *x.at, *y.at, x.size, *rounding)
            return
        require(
            self.calls and DTYPES[action.dtype].is_floating_point and self.arrays[0].dtype != torch.uint16
        )
        scale, shift = (self.case.constant(own).view(1, -1, 1, 1) for own in (action.scale, action.shift))
        self.interleaved = self.made.layout.endswith("C")
        pairs = list(zip(self.results_of(stage), self.arrays, strict=True))
        self.calls.append(lambda: [torch.addcmul(shift, x, scale, out=y) for x, y in pairs])

    def copy(self, old: Arrays) -> None:
        channels = old[0].shape[1]
        if channels == 1 or (old[0].stride(1) == 1) == self.interleaved:
            for x, y in self.rows(old, as_values=True):
                self.add(f"Copy_{x.format}R", *x.at, *y.at, x.size)
            return
        for both in zip(old, self.arrays, strict=True):
            for source, target in zip(*both, strict=True):
                pixels = Image((target if self.interleaved else source).movedim(0, -1))
                planes = [Image(plane[..., None]) for plane in (source if self.interleaved else target)]
                apart = addresses(planes), planes[0].step
                if self.interleaved:
                    self.add(f"Copy_{pixels.type}_P{channels}C{channels}R", *apart, *pixels.at, pixels.size)
                else:
                    self.add(f"Copy_{pixels.format}P{channels}R", *pixels.at, *apart, pixels.size)


def image(case: Case) -> Forms:
    """It has its own idea of where a pixel's centre lies, so resampled values are not compared."""
    row = case.row
    if row.axes == "HW" and row.extent("N") * row.extent("C") <= 4096:
        resamples = any(
            "size" in step or "shorter_side" in step
            for step in row.steps
            if step["op"] not in ("crop", "center_crop")
        )
        yield from staged(case, "NPP", "steps", Npp, approximate=resamples)


def nv12(case: Case) -> Forms:
    """Its matrix is another one, at the same cost."""
    height, width = case.row.extent("H") * 2 // 3, case.row.extent("W")

    def make(sample: Any) -> Call:
        frame = sample.view(-1, width, 1)
        out = frame.new_empty(height, width, 3)
        planes, pixels = [Image(frame[:height]), Image(frame[height:])], Image(out)
        convert = bound(
            f"NV12To{case.step['to'].upper()}_8u_P2C3R", addresses(planes), width, *pixels.at, pixels.size
        )
        return lambda: convert() or out

    return case.each("NPP", "NV12", make, approximate=True)
