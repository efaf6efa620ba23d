"""Lowers a row's image steps to a few plain actions, which each peer spells and the floor counts."""

import math
import random
from dataclasses import dataclass, field
from typing import Any

from rows import FLOATS, Row, Step

Size = tuple[int, ...]  # one length for each spatial axis

LUMA = (0.299, 0.587, 0.114)


@dataclass
class Crop:
    source: Size
    start: Size
    size: Size

    @property
    def box(self) -> tuple[Any, ...]:
        """The index for an array whose last axes are the spatial ones."""
        return (..., *(slice(at, at + length) for at, length in zip(self.start, self.size, strict=True)))


@dataclass
class Pad:
    before: Size
    after: Size
    fill: float


@dataclass
class Flip:
    axes: str
    share: float = 1  # of a batch's samples


@dataclass
class Resize:
    source: Size
    size: Size
    interpolation: str
    antialias: bool


@dataclass
class Color:
    source: str
    target: str


@dataclass
class Clamp:
    low: float
    high: float


@dataclass
class Affine:
    """x * scale + shift, with one value or one a channel."""

    scale: list[float]
    shift: list[float]
    dtype: str  # of the result

    @property
    def is_identity(self) -> bool:
        return set(self.scale) == {1} and set(self.shift) == {0}


Action = Crop | Pad | Flip | Resize | Color | Clamp | Affine


def is_idle(action: Action) -> bool:
    match action:
        case Crop() | Resize():
            return action.size == action.source
        case Pad():
            return not any(action.before + action.after)
    return action == Flip("")


def listed(value: Any, count: int = 1) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value]
    return values * count if len(values) == 1 else values


@dataclass
class Recipe:
    """The actions, and what they give. Neighbouring affine steps are folded into one, as an expert would."""

    size: Size
    channels: int
    dtype: str
    layout: str
    actions: list[Action] = field(default_factory=list)
    is_random: bool = False

    def crop(self, start: Size, size: Size) -> None:
        self.actions.append(Crop(self.size, start, size))
        self.size = size

    def pad(self, before: Size, after: Size, fill: float) -> None:
        self.actions.append(Pad(before, after, fill))
        self.size = tuple(map(sum, zip(self.size, before, after, strict=True)))

    def pad_around(self, size: Size, fill: float) -> None:
        room = [max(0, new - old) for new, old in zip(size, self.size, strict=True)]
        self.pad(tuple(extra // 2 for extra in room), tuple(extra - extra // 2 for extra in room), fill)

    def resize(self, size: Size, step: Step) -> None:
        size = tuple(max(1, length) for length in size)
        interpolation = step.get("interpolation", "linear")
        self.actions.append(Resize(self.size, size, interpolation, step.get("antialias", False)))
        self.size = size

    def affine(self, scale: list[float], shift: list[float], dtype: str) -> None:
        last = self.actions[-1] if self.actions else None
        if isinstance(last, Affine) and self.dtype in FLOATS:
            count = max(len(last.scale), len(scale))
            parts = [listed(values, count) for values in (last.scale, last.shift, scale, shift)]
            last.scale = [a * c for a, _, c, _ in zip(*parts, strict=True)]
            last.shift = [b * c + d for _, b, c, d in zip(*parts, strict=True)]
            last.dtype = dtype
        else:
            self.actions.append(Affine(scale, shift, dtype))
        self.dtype = dtype


def random_rectangle(size: Size, step: Step, draws: random.Random) -> tuple[Size, Size]:
    """Distributed as Foveal's and torchvision's, but with other draws."""
    for _ in range(10):
        area = math.prod(size) * draws.uniform(*step.get("scale", (0.08, 1)))
        aspect = (4 / 3) ** draws.uniform(-1, 1)
        part = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if all(0 < new <= old for new, old in zip(part, size, strict=True)):
            return tuple(draws.randint(0, old - new) for new, old in zip(part, size, strict=True)), part
    return (0, 0), tuple(min(length, round(min(size) * 4 / 3)) for length in size)


def add_geometry(made: Recipe, step: Step, draws: random.Random | None) -> None:
    old = made.size

    def lengths(key: str) -> Size:
        return tuple(listed(step[key], len(old)))

    match step["op"]:
        case "crop":
            made.crop(lengths("start"), lengths("size"))
        case "center_crop":
            made.pad_around(lengths("size"), 0)
            start = (round((have - want) / 2) for have, want in zip(made.size, lengths("size"), strict=True))
            made.crop(tuple(start), lengths("size"))
        case "pad" if "multiple_of" in step:
            after = tuple(-have % unit for have, unit in zip(old, lengths("multiple_of"), strict=True))
            made.pad((0,) * len(old), after, step.get("fill", 0))
        case "pad":
            made.pad(lengths("pad")[: len(old)], lengths("pad")[-len(old) :], step.get("fill", 0))
        case "flip" | "random_flip" if step["op"] == "flip" or step.get("probability") == 1:
            made.actions.append(Flip("".join(listed(step["axes"]))))
        case "random_flip":
            made.is_random = True
            if draws is None:
                made.actions += [Flip(axis, 0.5) for axis in listed(step["axes"])]
            else:
                made.actions.append(
                    Flip("".join(axis for axis in listed(step["axes"]) if draws.random() < 0.5))
                )
        case "resize" if "shorter_side" in step:
            made.resize(tuple(length * step["shorter_side"] // min(old) for length in old), step)
        case "resize":
            made.resize(lengths("size"), step)
        case "letterbox":
            factor = min(want / have for want, have in zip(lengths("size"), old, strict=True))
            made.resize(tuple(round(length * factor) for length in old), step)
            made.pad_around(lengths("size"), 114)
        case "random_resized_crop":
            made.is_random = True
            if draws is None:
                raise NotImplementedError("each sample has a rectangle of its own")
            made.crop(*random_rectangle(old, step, draws))
            made.resize(lengths("size"), step)


def add_values(made: Recipe, step: Step) -> None:
    match step["op"]:
        case "color":
            made.actions.append(Color(step.get("from", "rgb"), step["to"]))
            made.channels = 1 if step["to"] == "gray" else 3
        case "clamp":
            made.actions.append(Clamp(step["min"], step["max"]))
        case "cast":
            made.affine([step.get("scale", 1)], [0], step["dtype"])
        case "normalize":
            mean, std = listed(step["mean"]), listed(step["std"])
            shift = [-centre / spread for centre, spread in zip(mean, std, strict=True)]
            made.affine([1 / spread for spread in std], shift, made.dtype if made.dtype in FLOATS else "f32")
        case "to_tensor":
            made.affine([1 / {"u8": 255, "u16": 65535}.get(made.dtype, 1)], [0], step.get("dtype", "f32"))
            made.layout = "NC" + made.layout.replace("N", "").replace("C", "")
        case "transpose":
            made.layout = step["layout"]


def recipe(row: Row, size: Size, draws: random.Random | None = None, keeps_idle: bool = False) -> Recipe:
    """For one sample of this size, with the `draws` of its random steps; without them, for a whole batch.

    With `keeps_idle`, actions that change nothing stay, so that all samples have the same kinds of action.
    """
    made = Recipe(tuple(size), row.extent("C"), row.dtype, row.layout)
    for step in row.steps:
        add_geometry(made, step, draws)
        add_values(made, step)
    made.actions = [action for action in made.actions if keeps_idle or not is_idle(action)]
    return made


@dataclass
class Window:
    """That of a pooling step, which is the same along each axis."""

    kernel: int
    stride: int
    pad: int
    dilation: int
    ceil_mode: bool

    @staticmethod
    def of(step: Step) -> "Window | None":
        """None for global pooling."""
        if step.get("global"):
            return None
        kernel: int = step["kernel"]
        others = step.get("pad", 0), step.get("dilation", 1), step.get("ceil_mode", False)
        return Window(kernel, step.get("stride") or kernel, *others)

    def count(self, length: int) -> int:
        room = length + 2 * self.pad - (self.kernel - 1) * self.dilation - 1
        steps = -(-room // self.stride) if self.ceil_mode else room // self.stride
        return steps + (steps * self.stride < length + self.pad)
