"""Runs the foveal program on arrays, and keeps count of how its results compare with a peer's."""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Step = dict[str, Any]


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("foveal", type=Path, help="the foveal program")
    parser.add_argument("backend", help="auto, cuda, hip, openmp, serial or emulated")
    return parser


@dataclass
class Foveal:
    program: Path
    backend: str

    def call(self, command: str, *words: str | Path) -> None:
        line = [self.program.resolve(), command, "--backend", self.backend, *words]
        ended = subprocess.run(line, capture_output=True, text=True, check=False)
        if ended.returncode:
            raise RuntimeError(f"foveal {command} ended with {ended.returncode}: {ended.stderr.strip()}")

    def op(
        self, name: str, inputs: Array | list[Array], layout: str = "", outputs: int = 1, **values: Any
    ) -> list[Array]:
        arrays = inputs if isinstance(inputs, list) else [inputs]
        with tempfile.TemporaryDirectory() as scratch:
            files = [Path(scratch, f"{number}.npy") for number in range(len(arrays) + outputs)]
            sources, results = files[: len(arrays)], files[len(arrays) :]
            for source, array in zip(sources, arrays, strict=True):
                np.save(source, array)
            words = [f"{key}={json.dumps(value)}" for key, value in values.items()]
            words += [f"--output={result}" for result in results]
            self.call("op", name, *sources, *words, *(["--layout", layout] if layout else []))
            return [np.load(result) for result in results]

    def run(self, steps: list[Step]) -> dict[str, Array]:
        """The results of a reader and the steps after it, by their inputs' stems."""
        with tempfile.TemporaryDirectory() as scratch:
            pipeline, output = Path(scratch, "pipeline.yaml"), Path(scratch, "output")
            writer = {"op": "write_npy", "path": str(output)}
            pipeline.write_text(json.dumps({"version": 1, "steps": [*steps, writer]}))
            self.call("run", pipeline)
            return {file.stem: np.load(file) for file in output.glob("*.npy")}


@dataclass
class Tally:
    tolerance: float
    cases: int = 0
    values: int = 0
    differing: int = 0
    largest: float = 0
    mismatches: list[str] = field(default_factory=list)


class Scoreboard:
    def __init__(self) -> None:
        self.tallies: dict[str, Tally] = {}

    def compare(self, title: str, case: str, actual: Array, expected: Array, tolerance: float = 0) -> None:
        """NaN equals NaN, and nothing else."""
        tally = self.tallies.setdefault(title, Tally(tolerance))
        tally.cases += 1
        if actual.shape != expected.shape:
            tally.mismatches.append(f"{case}: the shape is {actual.shape}, not {expected.shape}")
            return
        differs = (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))
        errors = np.abs(actual[differs].astype(np.float64) - expected[differs])
        errors[np.isnan(errors)] = np.inf
        tally.values += actual.size
        tally.differing += errors.size
        tally.largest = max(tally.largest, errors.max(initial=0))
        if beyond := np.count_nonzero(errors > tolerance):
            at = tuple(np.argwhere(differs)[errors.argmax()].tolist())
            tally.mismatches.append(
                f"{case}: {beyond} of {actual.size} values; at {at} {actual[at]}, not {expected[at]}"
            )

    def fail(self, title: str, message: str) -> None:
        tally = self.tallies.setdefault(title, Tally(0))
        tally.cases += 1
        tally.mismatches.append(message)

    def try_seeds(self, title: str, count: int, compare: Callable[[int], None]) -> None:
        """A seed for which Foveal fails counts as a mismatch."""
        for seed in range(count):
            try:
                compare(seed)
            except RuntimeError as error:
                self.fail(title, f"seed {seed}: {error}")

    def report(self) -> int:
        """Prints a Markdown table and every mismatch. Gives the exit code."""
        print("| comparison | cases | tolerance | largest difference | values that differ | mismatches |")
        print("|---" * 6 + "|")
        for title, tally in self.tallies.items():
            share = f"{100 * tally.differing / tally.values:.3g}%" if tally.differing else "none"
            figures = f"{tally.cases} | {tally.tolerance:.3g} | {tally.largest:.3g} | {share}"
            print(f"| {title} | {figures} | {len(tally.mismatches)} |")
        lines = [f"{title}: {line}" for title, tally in self.tallies.items() for line in tally.mismatches]
        print("", *lines, sep="\n")
        return 1 if lines else 0
