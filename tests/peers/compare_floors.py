"""Checks the floors of bench/ against the pixels that Foveal's results really depend on.

For cases that the sweep draws, a spike is put on each slice, row and column of the input in turn. The floor
must count exactly those that change the result.
"""

import random
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import Foveal, argument_parser

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))

from draws import drawn
from floors import image_masks, pooling_mask
from recipes import Window

FAMILIES = ("crop", "center_crop", "resize", "letterbox", "max_pool", "avg_pool", "chain")
GEOMETRY = {*FAMILIES, "pad", "flip"}


def used_places(foveal, row):
    """For each axis, whether a spike at each place changes the result."""
    places = [(axis, at) for axis, length in enumerate(row.size) for at in range(length)]
    spikes = np.zeros((len(places) + 1, *row.size), np.float32)
    for spiked, (axis, at) in zip(spikes, places, strict=False):
        spiked.swapaxes(0, axis)[at] = 1e6
    with tempfile.TemporaryDirectory() as scratch:
        np.save(Path(scratch, "spikes.npy"), spikes)
        reader = {"op": "read_npy", "path": scratch, "layout": "N" + row.axes}
        results = foveal.run([reader, *row.steps])["spikes"].reshape(len(spikes), -1)
    return np.split((results[:-1] != results[-1]).any(1), np.cumsum(row.size)[:-1])


def main():
    arguments = argument_parser(__doc__).parse_args()
    foveal = Foveal(arguments.foveal, arguments.backend)
    cases = partial = wrong = 0
    for family in FAMILIES:
        for number in range(60):
            row = drawn(0, family, number, 2**18)
            steps = tuple(step for step in row.steps if step["op"] in GEOMETRY and step.get("axes") != ["C"])
            if not steps or steps[0].get("global"):
                continue
            row = replace(row, pipeline=steps)
            if row.kind == "pool":
                counted = [pooling_mask(Window.of(steps[0]), length) for length in row.size]
            else:
                counted = image_masks(row, row.size, random.Random(0))
            used = used_places(foveal, row)
            cases += 1
            partial += not all(map(np.all, used))
            if all(map(np.any, used)) and not all(map(np.array_equal, counted, used)):
                wrong += 1
                print(f"{row.size} {steps}: counts {list(map(sum, counted))}, uses {list(map(sum, used))}")
    print(f"{cases} cases, {partial} of which use only part of their input; {wrong} floors are wrong")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
