"""What a row of the comparison is, and what is learnt about it."""

import json
import math
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

PIPELINES = Path(__file__).resolve().parent / "pipelines"

ITEM_BYTES = {
    "u8": 1,
    "i8": 1,
    "u16": 2,
    "i16": 2,
    "i32": 4,
    "i64": 8,
    "f16": 2,
    "bf16": 2,
    "f32": 4,
    "f64": 8,
}
FLOATS = ("f16", "bf16", "f32", "f64")

IMAGE_OPS = (
    *("crop", "center_crop", "pad", "flip", "random_flip", "resize", "letterbox", "random_resized_crop"),
    *("color", "to_tensor", "normalize", "clamp", "cast", "transpose"),
)

Step = dict[str, Any]  # as in a pipeline file: `op` and its parameters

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
    job: str  # an op, a file of pipelines/, or any name for the steps in `pipeline`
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
    pipeline: tuple[Step, ...] = ()
    more_shapes: tuple[tuple[int, ...], ...] = ()  # of further inputs
    label: str = ""  # of a drawn case, such as resize#3
    repeat: int = 15  # timed calls; a slow peer gets fewer
    checked: bool = False  # against Foveal's other family of kernels
    compared: bool = False  # the peers get Foveal's input, and their outputs are compared with its

    @property
    def stem(self) -> str:
        return self.job.removesuffix(".yaml")

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        if not self.job.endswith(".yaml"):
            return self.pipeline or ({"op": self.job, **self.values},)
        file = yaml.safe_load((PIPELINES / self.job).read_text())
        known = {f"${{{name}}}": value for name, value in (file.get("vars", {}) | self.values).items()}

        def filled(value: Any) -> Any:
            return [filled(entry) for entry in value] if isinstance(value, list) else known.get(value, value)

        return tuple({key: filled(value) for key, value in step.items()} for step in file["steps"])

    @property
    def kind(self) -> str:
        """The name of the function that does this work in each module of peers."""
        first = self.steps[0]
        if self.candidates:
            return "detect"
        if first.get("from") == "nv12":
            return "nv12"
        if first["op"] in IMAGE_OPS:
            return "image"
        return {"max_pool": "pool", "avg_pool": "pool", "xyxy2xywh": "box_convert"}.get(self.job, self.job)

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [self.shape, *self.more_shapes]

    @property
    def input_bytes(self) -> int:
        return sum(map(math.prod, self.shapes)) * ITEM_BYTES[self.dtype]

    @property
    def axes(self) -> str:
        """The spatial ones."""
        return "".join(letter for letter in "DHW" if letter in self.layout)

    @property
    def size(self) -> tuple[int, ...]:
        return tuple(map(self.extent, self.axes))

    @property
    def dimensions(self) -> str:
        return "x".join(map(str, self.shape))

    @property
    def assignments(self) -> list[str]:
        return [f"{key}={value}".replace(" ", "").replace("'", "") for key, value in self.values.items()]

    @property
    def name(self) -> str:
        words = [self.label or self.job, *(word for word in self.assignments if "[" not in word)]
        words += ["+".join(step["op"] for step in self.pipeline)]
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
        return self.shape[self.layout.index(letter)] if letter in self.layout else 1


@dataclass
class Timing:
    """One way to do a row's work with one peer."""

    peer: str
    form: str
    seconds: float | None = None
    error: str = ""
    differs: str = ""  # how its output differs from Foveal's, in a compared row


@dataclass
class Result:
    row: Row
    seconds: float | None = None
    floor: float | None = None
    error: str = ""
    report: dict[str, Any] = field(default_factory=dict)  # as `foveal bench --json` gave it
    sizes: list[tuple[int, int]] = field(default_factory=list)  # H and W of a ragged batch's samples
    timings: list[Timing] = field(default_factory=list)
    command: str = ""  # the arguments of `foveal bench`
    saved: str = ""  # the folder of a compared row's inputs and outputs
    tuned_seconds: float | None = None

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


def repeats(size: int, gpu: bool) -> int:
    """How often to time a call that moves so many bytes. A tiny one on the CPU needs many samples."""
    return 15 if gpu else max(5, min(200, 2**27 // size))


def save_results(file: Path, results: list[Result], **facts: Any) -> None:
    entries = [{"name": result.row.name, **asdict(result)} for result in results]
    file.write_text(json.dumps({**facts, "rows": entries}) + "\n")


def load_results(file: Path) -> tuple[list[Result], dict[str, Any]]:
    """The results and the facts that `save_results` wrote. Tuples come back as lists."""
    facts = json.loads(file.read_text())
    results = []
    for entry in facts.pop("rows"):
        del entry["name"]
        target = entry["row"]["target"]
        row = Row(**entry["row"] | {"target": target and Target(**target)})
        results.append(Result(**entry | {"row": row, "timings": [Timing(**own) for own in entry["timings"]]}))
    return results, facts


def brief(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
