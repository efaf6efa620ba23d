"""What a row of the comparison is, and what is learnt about it."""

import math
from dataclasses import dataclass, field
from typing import Any

# ImageNet's, and two more for images of five channels.
MEAN = (0.485, 0.456, 0.406, 0.5, 0.4)
STD = (0.229, 0.224, 0.225, 0.25, 0.2)


@dataclass(frozen=True)
class Target:
    """Met if any one of its bounds holds."""

    floors: float | None = None
    seconds: float | None = None
    speedup: float | None = None
    over: str = ""  # the peer that `speedup` refers to

    def relaxed(self, factor: float) -> "Target":
        return Target(
            self.floors and self.floors * factor,
            self.seconds and self.seconds * factor,
            self.speedup and self.speedup / factor,
            self.over,
        )


@dataclass(frozen=True)
class Row:
    job: str  # an op, or a file of pipelines/; its stem names the peers' function
    dtype: str
    shape: tuple[int, ...]
    layout: str = ""
    values: dict[str, Any] = field(default_factory=dict)  # the op's parameters, or the pipeline's variables
    target: Target | None = None
    outputs: int | None = None
    candidates: int = 0  # for NMS, an image; detection_data.py then makes the input
    ragged: bool = False
    back_to_back: bool = False  # wall time a call, over many calls by name
    one_thread: bool = False
    whole_run: bool = False  # `foveal run` from start to exit, on one JPEG of this shape
    with_peers: bool = True
    group: str = ""  # rows of one group share a line of the table

    @property
    def stem(self) -> str:
        return self.job.removesuffix(".yaml")

    @property
    def dimensions(self) -> str:
        return "x".join(map(str, self.shape))

    @property
    def assignments(self) -> list[str]:
        return [f"{key}={value}".replace(" ", "") for key, value in self.values.items()]

    @property
    def name(self) -> str:
        words = [self.job, *(word for word in self.assignments if "[" not in word)]
        words += ["with indices" if self.outputs == 2 else "", self.dtype, self.layout, self.dimensions]
        words += [f"{self.candidates} candidates" if self.candidates else ""]
        words += [
            flag.replace("_", " ")
            for flag in ("ragged", "back_to_back", "one_thread", "whole_run")
            if getattr(self, flag)
        ]
        return " ".join(filter(None, words))

    @property
    def calls_a_round(self) -> int:
        """With `back_to_back`: enough to outlast the clock's grain, and few where a call is long."""
        return max(5, min(2000, 20_000_000 // math.prod(self.shape)))

    def extent(self, letter: str) -> int:
        return self.shape[self.layout.index(letter)]


@dataclass
class Timing:
    """One way to do a row's work with one peer."""

    peer: str
    form: str
    seconds: float | None = None
    error: str = ""


@dataclass
class Result:
    row: Row
    seconds: float | None = None
    floor: float | None = None
    error: str = ""
    report: dict[str, Any] = field(default_factory=dict)  # as `foveal bench --json` gave it
    sizes: list[tuple[int, int]] = field(default_factory=list)  # H and W of a ragged batch's samples
    timings: list[Timing] = field(default_factory=list)

    def fastest(self, peer: str = "") -> Timing | None:
        """Of one peer's forms, or of all."""
        timed = [timing for timing in self.timings if timing.seconds and peer in ("", timing.peer)]
        return min(timed, key=lambda timing: timing.seconds or 0, default=None)

    def speedup(self, peer: str = "") -> float | None:
        best = self.fastest(peer)
        return best.seconds / self.seconds if best and best.seconds and self.seconds else None

    @property
    def floors(self) -> float | None:
        return self.seconds / self.floor if self.seconds and self.floor else None


def brief(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
