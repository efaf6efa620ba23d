"""Chains of image steps for libraries that write each result to memory that they are given."""

import random
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from peer_case import DTYPES, Call, Case, Form, Forms, canonical, in_layout, require
from recipes import Action, Affine, Color, Crop, Pad, Resize, is_idle, recipe

Arrays = list[Any]  # `canonical` views: one of a whole batch, or one a sample


class Stages:
    """A subclass has a method for each action, which takes the action of each of `arrays` and queues calls.

    Samples stay apart while their actions differ, and are one batch from there on.
    """

    def __init__(self, case: Case) -> None:
        row = case.row
        self.case = case
        self.calls: list[Call] = []
        self.kept: list[Any] = []  # what the calls know only by address
        self.interleaved = row.layout.endswith("C") or row.extent("C") == 1
        self.arrays: Arrays = [
            canonical(x, row.layout) for x in (case.samples if row.ragged else [case.batch])
        ]
        self.whole = None if row.ragged else self.arrays[0]  # the batch that `arrays` make up, if any
        draws = random.Random(0)
        self.made = recipe(row, row.size, random.Random(0))
        sizes = [x.shape[2:] for x in self.arrays] * (
            len(case.samples) if self.made.is_random and not row.ragged else 1
        )
        recipes = [recipe(row, size, draws, keeps_idle=True) for size in sizes]
        stages = zip(*(made.actions for made in recipes), strict=True)
        self.stages = [list(stage) for stage in stages if not all(map(is_idle, stage))]

    def new(self, shapes: list[tuple[int, ...]], dtype: Any = None) -> Arrays:
        """Replaces `arrays` by new ones of these shapes from C on, and gives the old ones."""
        old = self.arrays

        def empty(count: int, shape: tuple[int, ...]) -> Any:
            order = (count, *shape[1:], shape[0]) if self.interleaved else (count, *shape)
            x = torch.empty(order, dtype=dtype or old[0].dtype, device=self.case.device)
            return x.movedim(-1, 1) if self.interleaved else x

        self.kept += old
        if len(set(shapes)) == 1:
            self.whole = empty(sum(map(len, old)), shapes[0])
            self.arrays = list(self.whole.split(1)) if len(old) > 1 else [self.whole]
        else:
            self.whole, self.arrays = None, [empty(1, shape) for shape in shapes]
        return old

    def results_of(self, stage: list[Action]) -> Arrays:
        """`new` for the results of these actions."""

        def shape(action: Action, x: Any) -> tuple[int, ...]:
            match action:
                case Crop() | Resize():
                    return (x.shape[1], *action.size)
                case Pad():
                    return (x.shape[1], *map(sum, zip(x.shape[2:], action.before, action.after, strict=True)))
                case Color():
                    return (1 if action.target == "gray" else 3, *x.shape[2:])
            return tuple(x.shape[1:])

        first = stage[0]
        return self.new(
            list(map(shape, stage, self.arrays)), DTYPES[first.dtype] if isinstance(first, Affine) else None
        )

    def suited(self, stage: list[Action]) -> list[Action]:
        """Joins or splits the batch, so that there is an action for each of `arrays`."""
        if self.whole is not None and all(action == stage[0] for action in stage):
            self.arrays = [self.whole]
            return stage[:1]
        if self.whole is not None:
            self.arrays = list(self.whole.split(1))
        return stage

    def crop(self, stage: list[Any]) -> None:
        """Views. A crop at the end is copied."""
        self.kept += self.arrays
        self.arrays = [x[action.box] for x, action in zip(self.arrays, stage, strict=True)]
        self.whole = self.arrays[0] if len(stage) == 1 else None

    def copy(self, old: Arrays) -> None:
        """To `arrays`, which may have another layout."""
        raise NotImplementedError

    def lay_out(self, densely: bool) -> None:
        """Gives the channels their final place."""
        wanted = self.made.layout.endswith("C") or self.arrays[0].shape[1] == 1
        layout = "N" + self.case.row.axes + "C" if wanted else "NC" + self.case.row.axes
        is_dense = all(in_layout(x, layout).is_contiguous() for x in self.arrays)
        moves = wanted != self.interleaved and self.arrays[0].shape[1] > 1
        self.interleaved = wanted
        if moves or (densely and not (is_dense and self.calls)):
            self.arrays = self.arrays if self.whole is None else [self.whole]
            self.copy(self.new([tuple(x.shape[1:]) for x in self.arrays]))

    def follow(self, stages: list[list[Action]]) -> None:
        for stage in stages:
            method = getattr(self, type(stage[0]).__name__.lower(), None)
            if method is None:
                raise NotImplementedError
            method(self.suited(stage))

    def build(self) -> None:
        self.follow(self.stages)

    def run(self) -> Arrays:
        for call in self.calls:
            call()
        return self.arrays


def staged(
    case: Case, peer: str, name: str, make: Callable[[Case], Stages], approximate: bool = False
) -> Forms:
    with suppress(NotImplementedError):
        stages = make(case)
        require(stages.made.layout.strip("NC") == case.row.axes)
        stages.build()
        stages.lay_out(densely=True)
        yield Form(peer, name, stages.run, stages.made.layout, approximate or stages.made.is_random)
