"""Chains of image steps in PyTorch and torchvision, on `canonical` views."""

import random
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from peer_case import DTYPES, Call, Case, Forms, Maker, canonical, in_layout
from recipes import LUMA, Affine, Clamp, Color, Crop, Flip, Pad, Recipe, Resize, recipe
from rows import FLOATS
from torch.nn import functional
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as vision

MODES = {"nearest": "nearest-exact", "linear": "bilinear", "cubic": "bicubic", "area": "area"}


class Chain:
    """A recipe as a list of functions. Values stay floats from their first conversion to the final store,
    which spares the peer the roundings between Foveal's steps."""

    def __init__(self, case: Case, made: Recipe, x: Any) -> None:
        self.case, self.made, self.x = case, made, x
        self.functions: list[Callable[[Any], Any]] = []
        self.held = x.dtype
        self.fresh = False  # whether the value is in memory of the chain's own
        self.may_overflow = False
        self.dtype = DTYPES[made.dtype]
        lengths = dict(zip("NC" + case.row.axes, (len(x), made.channels, *made.size), strict=True))
        out = torch.empty([lengths[letter] for letter in made.layout], dtype=self.dtype, device=x.device)
        self.out = canonical(out, made.layout)

    def add(self, function: Callable[[Any], Any], fresh: bool = True) -> None:
        self.functions.append(function)
        self.fresh = fresh

    def convert(self, dtype: Any) -> None:
        if dtype != self.held:
            self.add(lambda x: x.to(dtype))
        self.held = dtype

    def to_floats(self) -> None:
        halves = self.case.gpu and self.held == torch.uint8 and self.dtype == torch.float16
        if not self.held.is_floating_point:
            self.convert(torch.float16 if halves else torch.float32)

    def move(self, function: Callable[[Any], Any]) -> None:
        """PyTorch has few kernels for u16."""
        signed = self.held == torch.uint16
        self.add((lambda x: function(x.view(torch.int16)).view(torch.uint16)) if signed else function)

    def crop(self, action: Crop) -> None:
        box = action.box
        self.add(lambda x: x[box], self.fresh)

    def pad(self, action: Pad) -> None:
        sides = [side for pair in zip(action.before[::-1], action.after[::-1], strict=True) for side in pair]
        self.move(lambda x: functional.pad(x, sides, value=action.fill))

    def flip(self, action: Flip) -> None:
        axes = [("NC" + self.case.row.axes).index(letter) for letter in action.axes]
        if action.share == 1:
            return self.move(lambda x: x.flip(axes))
        chosen = torch.rand(len(self.x), *[1] * (self.x.ndim - 1), device=self.x.device) < action.share
        self.move(lambda x: torch.where(chosen, x.flip(axes), x))

    def resize(self, action: Resize) -> None:
        mode = MODES[action.interpolation]
        if len(action.size) == 3:
            if action.antialias or mode == "bicubic":
                raise NotImplementedError
            mode = mode.replace("bi", "tri")
        takes_bytes = mode == "nearest-exact" or (mode.startswith("bi") and not self.case.gpu)
        if not (self.held == torch.uint8 and takes_bytes):
            self.to_floats()
        if action.antialias and not self.case.gpu and self.held.itemsize == 2:
            self.convert(torch.float32)
        self.may_overflow |= mode == "bicubic"
        self.add(lambda x: functional.interpolate(x, action.size, mode=mode, antialias=action.antialias))

    def color(self, action: Color) -> None:
        if action.source == "gray":
            return self.add(lambda x: x.expand(-1, 3, *x.shape[2:]), fresh=False)
        if action.target != "gray":
            return self.flip(Flip("C"))
        if self.held == torch.uint16:
            self.to_floats()
        a, b, c = LUMA if action.source == "rgb" else LUMA[::-1]
        self.add(lambda x: x[:, :1].mul(a).add_(x[:, 1:2], alpha=b).add_(x[:, 2:], alpha=c))
        self.held = self.held if self.held.is_floating_point else torch.float32

    def clamp(self, action: Clamp) -> None:
        if self.held == torch.uint16:
            self.convert(torch.int32)
        low, high = action.low, action.high
        self.add((lambda x: x.clamp_(low, high)) if self.fresh else (lambda x: x.clamp(low, high)))

    def constants(self, action: Affine, dtype: Any) -> list[Any]:
        shape = (1, -1, *[1] * len(self.made.size))
        return [self.case.constant(values, dtype).view(shape) for values in (action.scale, action.shift)]

    def affine(self, action: Affine) -> None:
        self.may_overflow = True
        if action.is_identity and self.made.dtype not in FLOATS:
            return
        self.to_floats()
        if not action.is_identity:
            scale, shift = self.constants(action, self.held)
            self.add(lambda x: torch.addcmul(shift, x, scale))

    def finish(self) -> None:
        """Rounds and saturates for an integer result."""
        if self.dtype.is_floating_point or self.held == self.dtype:
            return
        if self.held.is_floating_point:
            self.add(torch.Tensor.round_ if self.fresh else torch.round)
        if self.may_overflow:
            own, limits = (
                (torch.finfo if self.held.is_floating_point else torch.iinfo)(self.held),
                torch.iinfo(self.dtype),
            )
            if own.min < limits.min or own.max > limits.max:
                self.clamp(Clamp(max(own.min, limits.min), min(own.max, limits.max)))

    def store(self) -> None:
        self.finish()
        out, strides = self.out, self.out.stride()
        if self.fresh and self.held == self.dtype:
            dense = torch.contiguous_format if out.is_contiguous() else None
            self.add(lambda x: x if x.stride() == strides or (dense and x.is_contiguous()) else out.copy_(x))
        else:
            self.add(out.copy_)

    def follow(self, actions: list[Any]) -> None:
        for action in actions:
            getattr(self, type(action).__name__.lower())(action)

    def call(self) -> Call:
        first, functions = self.x, self.functions
        if len(functions) == 1:
            return partial(functions[0], first)

        def run() -> Any:
            x = first
            for function in functions:
                x = function(x)
            return x

        return run

    def last_affine(self) -> Affine | None:
        """The last action, if it does arithmetic that can go straight into the output."""
        last = self.made.actions[-1] if self.made.actions else None
        return last if isinstance(last, Affine) and self.dtype.is_floating_point else None

    def direct(self) -> Call:
        """The last action writes to the output, where PyTorch allows it."""
        actions, out = self.made.actions, self.out
        if last := self.last_affine():
            self.follow(actions[:-1])
            if self.held == torch.uint16 and not last.is_identity:
                self.to_floats()
            exact = self.held == self.dtype or self.dtype == torch.float64
            scale, shift = self.constants(last, self.dtype if exact else torch.float32)
            self.add(out.copy_ if last.is_identity else lambda x: torch.addcmul(shift, x, scale, out=out))
        elif len(actions) == 1 and isinstance(only := actions[0], Clamp) and self.held != torch.uint16:
            self.add(lambda x: torch.clamp(x, only.low, only.high, out=out))
        else:
            self.follow(actions)
            self.store()
        return self.call()

    def in_place(self) -> Call:
        """Converts into the output, and does the arithmetic there."""
        last, out = self.last_affine(), self.out
        if not last or last.is_identity or (self.dtype.itemsize == 2 and self.case.row.dtype != "u8"):
            raise NotImplementedError
        self.follow(self.made.actions[:-1])
        scale, shift = self.constants(last, self.dtype)
        if last.shift == [0]:
            self.add(lambda x: out.copy_(x).mul_(last.scale[0]))
        else:
            self.add(lambda x: torch.addcmul(shift, out.copy_(x), scale, out=out))
        return self.call()

    def batch_norm(self) -> Call:
        """Which is cuDNN's on a GPU."""
        last = self.last_affine()
        if not last or self.case.row.job != "normalize" or self.held != self.dtype:
            raise NotImplementedError
        dtype = torch.promote_types(self.dtype, torch.float32)
        scale, shift = (
            own.view(-1).expand(self.made.channels).contiguous() for own in self.constants(last, dtype)
        )
        zeros, ones = torch.zeros_like(scale), torch.ones_like(scale)
        return partial(functional.batch_norm, self.x, zeros, ones, scale, shift, eps=1e-12)


class CompiledChain(Chain):
    """Without an output to write to, which would only keep the compiler from its own choice."""

    def to_floats(self) -> None:
        if not self.held.is_floating_point:
            self.convert(torch.float32)

    def traced(self) -> Call:
        self.follow(self.made.actions)
        self.finish()
        dtype, layout = self.dtype, self.made.layout
        self.add(lambda x: in_layout(x.to(dtype), layout).clone(memory_format=torch.contiguous_format))
        run, functions, first = self.call(), self.functions, self.x
        return run if len(functions) > 1 else lambda: functions[0](first)


class VisionChain(Chain):
    def pad(self, action: Pad) -> None:
        self.move(lambda x: vision.pad(x, [*action.before[::-1], *action.after[::-1]], fill=action.fill))

    def resize(self, action: Resize) -> None:
        if action.interpolation == "area":
            raise NotImplementedError
        mode = InterpolationMode(MODES[action.interpolation])
        self.add(lambda x: vision.resize(x, list(action.size), mode, antialias=action.antialias))

    def affine(self, action: Affine) -> None:
        if self.made.dtype not in FLOATS or action.is_identity:
            return super().affine(action)
        if self.out.is_contiguous():
            self.add(torch.Tensor.contiguous, self.fresh)
        if not self.held.is_floating_point:
            self.convert(torch.float32)
        mean = [-shift / scale for scale, shift in zip(action.scale, action.shift, strict=True)]
        std, inplace = [1 / scale for scale in action.scale], self.fresh
        self.add(lambda x: vision.normalize(x, mean, std, inplace))

    def plain(self) -> Call:
        """Only where it is more than a wrapper of one call to PyTorch."""
        computes = any(
            step["op"] in ("resize", "letterbox", "random_resized_crop", "normalize")
            for step in self.case.row.steps
        )
        if not computes or len(self.made.size) != 2 or self.case.row.dtype not in ("u8", "f32"):
            raise NotImplementedError
        self.follow(self.made.actions)
        self.store()
        return self.call()


def image(case: Case) -> Forms:
    row = case.row

    def maker(kind: Any, form: Callable[[Any], Call]) -> Maker:
        draws = random.Random(0)

        def make(x: Any) -> Call:
            view = canonical(x, row.layout)
            own = draws if x is not case.batch or len(view) == 1 else None
            return form(kind(case, recipe(row, view.shape[2:], own), view))

        return make

    made = recipe(row, row.size, random.Random(0))
    # PyTorch's `area` takes whole pixels, where Foveal's and OpenCV's weigh them by their overlap.
    approximate = made.is_random or any(step.get("interpolation") == "area" for step in row.steps)
    traits = {"layout": made.layout, "approximate": approximate}
    forms = [("PyTorch", "direct", Chain, Chain.direct), ("PyTorch", "in place", Chain, Chain.in_place)]
    forms += [("cuDNN" if case.gpu else "PyTorch", "batch_norm", Chain, Chain.batch_norm)]
    for peer, name, kind, form in [*forms, ("torchvision", "v2", VisionChain, VisionChain.plain)]:
        if made.is_random and len(case.samples) > 1:
            yield from case.whole(peer, name, maker(kind, form), **traits)
            yield from case.each(peer, name, maker(kind, form), **traits)
        else:
            several = len(made.actions) > 1 or peer == "torchvision"
            yield from case.eager(peer, name, maker(kind, form), several, **traits)
    yield from case.compiled("steps", maker(CompiledChain, CompiledChain.traced), approximate=approximate)
