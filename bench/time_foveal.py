"""Times Foveal through its command."""

import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import detection_data
import numpy as np
from PIL import Image
from rows import Result, Row, brief
from workloads import unread_bytes

PIPELINES = Path(__file__).resolve().parent / "pipelines"


def input_words(row: Row, scratch: Path) -> list[str]:
    if not row.candidates:
        return ["--shape", row.dimensions, "--dtype", row.dtype]
    words = []
    for port, array in enumerate(detection_data.inputs(row)):
        file = scratch / f"{row.stem}_{row.dimensions}_{port}.npy"
        np.save(file, array)
        words += ["--input", f'"{file}"']
    return words


def case_line(row: Row, scratch: Path) -> str:
    words = [row.job, *row.assignments, *input_words(row, scratch)]
    words += ["--layout", row.layout] if row.layout else []
    words += ["--outputs", str(row.outputs)] if row.outputs else []
    words += ["--ragged"] if row.ragged else []
    words += ["--back-to-back", "--repeat", str(row.calls_a_round)] if row.back_to_back else []
    words += ["--backend", "serial"] if row.one_thread else []
    return " ".join(words)


@dataclass
class Foveal:
    program: Path
    backend: str
    threads: int
    check: bool
    scratch: Path

    def start(self, command: str, *words: str | Path) -> "subprocess.Popen[str]":
        return subprocess.Popen(
            [self.program, command, "--backend", self.backend, *words],
            cwd=PIPELINES,
            env={**os.environ, "OMP_NUM_THREADS": str(self.threads)},
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, command: str, *words: str | Path) -> str:
        with self.start(command, *words) as process:
            text = process.communicate()[0]
        if process.returncode:
            raise RuntimeError(f"foveal {command} ended with {process.returncode}")
        return text

    def measure(self, rows: list[Row]) -> list[Result]:
        results = [Result(row) for row in rows]
        pending = [result for result in results if not result.row.whole_run]
        while pending:
            self.run_cases(pending)
        for result in results:
            try:
                if result.row.whole_run:
                    result.seconds = self.time_whole_run(result.row)
                # A tiny call is all overhead, and what NMS must read depends on the data.
                elif result.seconds and result.report["bytes"] > 1000 and not result.row.candidates:
                    self.find_floor(result)
            except RuntimeError as error:
                result.error = brief(error)
        return results

    def run_cases(self, pending: list[Result]) -> None:
        """One process takes them all off the list, unless one of them brings it down."""
        cases = self.scratch / "cases.txt"
        cases.write_text("".join(case_line(result.row, self.scratch) + "\n" for result in pending))
        with self.start("bench", "--cases", cases, "--json", *(["--check"] if self.check else [])) as process:
            for line in process.stdout or ():
                record(pending.pop(0), json.loads(line))
        if pending:
            record(pending.pop(0), {"error": f"foveal bench ended with {process.returncode}"})

    def find_floor(self, result: Result) -> None:
        row = result.row
        sizes = []
        if row.ragged:
            sizes = result.sizes = self.ragged_sizes(row)
        elif "N" in row.layout:
            sizes = [(row.extent("H"), row.extent("W"))] * row.extent("N")
        needed = result.report["bytes"] - unread_bytes(row, sizes)
        result.floor = needed / result.report["copy_bytes_per_second"]

    def ragged_sizes(self, row: Row) -> list[tuple[int, int]]:
        """The sizes that `--ragged` draws, learnt by saving such a batch without channels."""
        shape = f"{row.extent('N')}x{row.extent('H')}x{row.extent('W')}x0"
        folder = self.scratch / shape
        if not folder.exists():
            words = f"flip axes=W --shape {shape} --layout NHWC --ragged --copy-bandwidth 0 --save"
            self.run("bench", *words.split(), folder)
        return [np.load(file).shape[:2] for file in sorted(folder.glob("input0*.npy"))]

    def time_whole_run(self, row: Row) -> float:
        photo = self.scratch / "photo.jpg"
        Image.fromarray(np.random.default_rng(0).integers(0, 256, row.shape, dtype=np.uint8)).save(photo)
        seconds = []
        for _ in range(15):
            start = time.perf_counter()
            self.run("run", row.job, f"input={photo}", f"output={self.scratch / 'output'}", "--overwrite")
            seconds.append(time.perf_counter() - start)
        return statistics.median(seconds)


def record(result: Result, report: dict[str, Any]) -> None:
    result.report = report
    result.seconds = report.get("seconds")
    result.error = report.get("error", "")
    if "check" in report and not report["check"]["passed"]:
        result.error = f"the result differs from that of {report['check']['against']}"
    outcome = result.error or f"{report['seconds'] * 1e6:.1f} us"
    print(f"Foveal: {result.row.name}: {outcome}", file=sys.stderr, flush=True)
