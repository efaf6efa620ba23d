"""What a peer's function is given, and what it gives back."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import detection_data
import numpy as np
import torch
from rows import Result

DTYPES = {"u8": torch.uint8, "i8": torch.int8, "u16": torch.uint16, "i16": torch.int16, "i32": torch.int32}
DTYPES |= {"i64": torch.int64, "f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
DTYPES |= {"f64": torch.float64}

# A call returns an array, a tuple of them for several outputs, or a list of either for several samples.
Call = Callable[[], Any]

# Prepares the call for a batch or one sample, outside the timing. NotImplementedError leaves the form out.
Maker = Callable[[Any], Call]


@dataclass
class Form:
    """One way to do the work. Its peer's cell shows the fastest."""

    peer: str
    name: str
    call: Call
    layout: str = ""  # if given, the outputs are `canonical` views of arrays in this layout
    approximate: bool = False  # it does like work with other values, so only sizes are compared
    pooled: bool = False  # it runs on the pool's threads, so its library must start none


Forms = Iterator[Form]


def require(condition: object) -> None:
    """Leaves a form out."""
    if not condition:
        raise NotImplementedError


def canonical(x: Any, layout: str) -> Any:
    """A view with the axes N, C and the spatial ones. PyTorch picks its kernels by the strides."""
    for letter in "CN":
        if letter not in layout:
            x, layout = x[None], letter + layout
    return x.permute([layout.index(letter) for letter in "NCDHW" if letter in layout])


def in_layout(x: Any, layout: str) -> Any:
    """Undoes `canonical`, but keeps the axes that it added."""
    layout = "".join(letter for letter in "NC" if letter not in layout) + layout
    order = [letter for letter in "NCDHW" if letter in layout]
    return x.permute([order.index(letter) for letter in layout])


def load_saved(folder: str, port: str) -> list[Any]:
    """The samples that `foveal bench --save` wrote for a port, such as input0."""
    arrays = [np.load(file) for file in sorted(Path(folder).glob(f"{port}*.npy"))]
    return [
        torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        if array.dtype.kind == "V"
        else torch.from_numpy(array)
        for array in arrays
    ]


class Case:
    """A row's input: that which Foveal saved, or else a random one of the same distribution."""

    def __init__(self, result: Result, device: str, pool: ThreadPoolExecutor) -> None:
        row = self.row = result.row
        self.step = row.steps[0]
        self.device = device
        self.gpu = device != "cpu"
        self.pool = pool
        if row.ragged:
            self.batch: Any = None
            lengths = [{"N": 1, "H": height, "W": width} for height, width in result.sizes]
            shapes = [tuple(own.get(letter, row.extent(letter)) for letter in row.layout) for own in lengths]
            if result.saved:
                self.samples = [x[None].to(device) for x in load_saved(result.saved, "input0")]
            else:
                self.samples = list(map(self.random, shapes))
            return
        if row.candidates:
            self.inputs = [torch.from_numpy(array).to(device) for array in detection_data.inputs(row)]
        elif result.saved:
            self.inputs = [
                load_saved(result.saved, f"input{i}")[0].to(device) for i in range(len(row.shapes))
            ]
        else:
            self.inputs = list(map(self.random, row.shapes))
        self.batch = self.inputs[0]
        self.samples = list(self.batch.split(1)) if "N" in row.layout or row.candidates else [self.batch]

    def random(self, shape: tuple[int, ...]) -> Any:
        data = torch.empty(shape, dtype=DTYPES[self.row.dtype], device=self.device)
        flat = data.view(-1)
        draws = flat[:1_000_003]  # drawing every value would take longer than all the timing
        if data.is_floating_point():
            draws.normal_()
        elif data.itemsize <= 2:
            draws.view(torch.uint8).random_()
        else:
            draws.random_(1, 1025)
        for piece in flat.split(len(draws))[1:]:
            piece.copy_(draws[: len(piece)])
        return data

    def constant(self, values: Any, dtype: Any = torch.float32) -> Any:
        return torch.tensor(values, dtype=dtype, device=self.device)

    def whole(self, peer: str, name: str, make: Maker, **traits: Any) -> Forms:
        """One call for the batch, unless that is ragged."""
        if self.batch is not None:
            with suppress(NotImplementedError):
                yield Form(peer, name, make(self.batch), **traits)

    def each(self, peer: str, name: str, make: Maker, **traits: Any) -> Forms:
        """A call a sample: in a loop, and on the CPU in threads. The libraries release Python's lock."""
        try:
            calls = [make(sample) for sample in self.samples]
        except NotImplementedError:
            return
        if len(calls) == 1:
            yield Form(peer, name, calls[0], **traits)
            return
        if not self.gpu:
            in_threads = self.in_threads(lambda i: calls[i]())
            yield Form(peer, f"{name}, by samples", in_threads, pooled=True, **traits)
        # The loop can win only where threads would idle, or where their overhead counts.
        if self.gpu or len(calls) < 2 * torch.get_num_threads() or self.row.input_bytes < 2**22:
            yield Form(peer, f"{name}, a loop", lambda: [call() for call in calls], **traits)

    def eager(self, peer: str, name: str, make: Maker, by_samples: bool = False, **traits: Any) -> Forms:
        """`by_samples` also tries that on the CPU where it need not, to keep intermediates in the cache."""
        yield from self.whole(peer, name, make, **traits)
        if self.batch is None or (by_samples and not self.gpu and len(self.samples) > 1):
            yield from self.each(peer, name, make, **traits)

    def compiled(self, name: str, make: Maker, **traits: Any) -> Forms:
        """Not for ragged batches, where each size would be compiled anew."""
        if self.gpu and not self.row.back_to_back:
            yield from self.whole("compiled", name, make, **traits)

    def in_threads(self, task: Callable[[int], Any]) -> Call:
        return lambda: list(self.pool.map(task, range(len(self.samples))))
