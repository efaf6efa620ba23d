"""What a peer's function is given, and what it gives back."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import detection_data
import torch
from rows import Row

DTYPES = {"u8": torch.uint8, "i16": torch.int16, "f16": torch.float16, "f32": torch.float32}


@dataclass
class Form:
    """One way to do the work. Its peer's cell shows the fastest."""

    peer: str
    name: str
    call: Callable[[], Any]


Forms = Iterator[Form]


class Case:
    """A row's random input, distributed as that of `foveal bench`."""

    def __init__(self, row: Row, sizes: list[tuple[int, int]], device: str, pool: ThreadPoolExecutor) -> None:
        self.row = row
        self.device = device
        self.gpu = device != "cpu"
        self.pool = pool
        self.result_dtype = DTYPES[row.values.get("dtype", "f32")]
        if row.candidates:
            self.inputs = [torch.from_numpy(array).to(device) for array in detection_data.inputs(row)]
            self.batch = self.inputs[0]
            self.samples = list(self.batch.split(1))
        elif row.ragged:
            lengths = [{"N": 1, "H": height, "W": width} for height, width in sizes]
            self.batch = None
            self.samples = [
                self.random(tuple(own.get(letter, row.extent(letter)) for letter in row.layout))
                for own in lengths
            ]
        else:
            self.batch = self.random(row.shape)
            self.samples = list(self.batch.split(1)) if "N" in row.layout else [self.batch]

    def random(self, shape: tuple[int, ...]) -> Any:
        data = torch.empty(shape, dtype=DTYPES[self.row.dtype], device=self.device)
        flat = data.view(-1)
        # Drawing every value would take longer than all the timing.
        draws = flat[:1_000_003].normal_() if data.is_floating_point() else flat[:1_000_003].random_()
        for piece in flat.split(len(draws))[1:]:
            piece.copy_(draws[: len(piece)])
        return data

    def constant(self, values: Any) -> Any:
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def in_threads(self, task: Callable[[int], Any]) -> Callable[[], Any]:
        """Calls `task` with each sample's number. Both libraries release the interpreter's lock."""
        return lambda: list(self.pool.map(task, range(len(self.samples))))

    def eager(self, peer: str, name: str, function: Callable[[Any], Any], by_samples: bool = False) -> Forms:
        """`by_samples` also tries a sample a thread on the CPU, which keeps intermediates in the cache."""
        if self.batch is not None:
            yield Form(peer, name, lambda: function(self.batch))
        if self.gpu and self.row.ragged:
            yield Form(peer, f"{name}, a loop", lambda: [function(sample) for sample in self.samples])
        elif self.row.ragged or (by_samples and not self.gpu):
            yield Form(peer, f"{name}, by samples", self.in_threads(lambda i: function(self.samples[i])))

    def compiled(self, name: str, function: Callable[[Any], Any]) -> Forms:
        """Not for ragged batches, where each size would be compiled anew."""
        if self.gpu and self.batch is not None and not self.row.back_to_back:
            yield Form("compiled", name, lambda: function(self.batch))
