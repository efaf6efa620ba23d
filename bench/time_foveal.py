"""Times Foveal through its command."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import detection_data
import numpy as np
from floors import unread_bytes
from PIL import Image
from rows import PIPELINES, Result, Row, brief


def file_stem(row: Row) -> str:
    return row.label.replace("#", "_") or f"{row.stem}_{row.dimensions}"


def input_words(row: Row, scratch: Path) -> list[str]:
    if not row.candidates:
        shapes = [word for shape in row.shapes for word in ("--shape", "x".join(map(str, shape)))]
        return [*shapes, "--dtype", row.dtype]
    words = []
    for port, array in enumerate(detection_data.inputs(row)):
        file = scratch / f"{file_stem(row)}_{port}.npy"
        np.save(file, array)
        words += ["--input", f'"{file}"']
    return words


def command_of(row: Row, scratch: Path) -> str:
    """Writes the files that the command names."""
    job = row.job
    if row.pipeline:
        file = scratch / f"{file_stem(row)}.yaml"
        file.write_text(json.dumps({"steps": row.pipeline}) + "\n")
        job = f'"{file}"'
    words = [job, *row.assignments, *input_words(row, scratch)]
    words += ["--layout", row.layout] if row.layout else []
    words += ["--outputs", str(row.outputs)] if row.outputs else []
    words += ["--ragged"] if row.ragged else []
    words += ["--back-to-back"] if row.back_to_back else []
    words += ["--repeat", str(row.calls_a_round if row.back_to_back else row.repeat)]
    words += ["--backend", "serial"] if row.one_thread else []
    return " ".join(words)


@dataclass
class Foveal:
    program: Path
    backend: str
    threads: int
    scratch: Path
    verbose: bool = True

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
        benched = [result for result in results if not result.row.whole_run]
        self.find_sizes([result for result in benched if result.row.ragged])
        lines = []
        for result in benched:
            result.command = command_of(result.row, self.scratch)
            result.saved = str(self.scratch / f"{file_stem(result.row)}_saved") if result.row.compared else ""
            saves = f' --save "{result.saved}"' if result.saved else ""
            lines.append(result.command + " --check" * result.row.checked + saves)
        for result, report in zip(benched, self.reports(lines), strict=True):
            record(result, report)
            if self.verbose or result.error:
                outcome = result.error or f"{report['seconds'] * 1e6:.1f} us"
                print(f"Foveal: {result.row.name}: {outcome}", file=sys.stderr, flush=True)
        for result in results:
            try:
                if result.row.whole_run:
                    result.seconds = self.time_whole_run(result.row)
            except RuntimeError as error:
                result.error = brief(error)
        return results

    def tune(self, results: list[Result]) -> None:
        lines = [f"{result.command} --tune --copy-bandwidth 0" for result in results]
        for result, report in zip(results, self.reports(lines), strict=True):
            result.tuned_seconds = report.get("seconds")
            result.error = result.error or report.get("error", "")
            result.report["tuned"] = report.get("tuned", [])

    def reports(self, lines: list[str]) -> Iterator[dict[str, Any]]:
        """One for each line of arguments. One process takes them all, unless one of them brings it down."""
        cases = self.scratch / "cases.txt"
        done = 0
        while done < len(lines):
            cases.write_text("".join(line + "\n" for line in lines[done:]))
            with self.start("bench", "--cases", cases, "--json") as process:
                for line in process.stdout or ():
                    done += 1
                    yield json.loads(line)
            if done < len(lines):
                done += 1
                yield {"error": f"foveal bench ended with {process.returncode}"}

    def find_sizes(self, results: list[Result]) -> None:
        """The sizes that `--ragged` draws, learnt by saving such batches without channels."""
        shapes = ["x".join(str(result.row.extent(letter)) for letter in "NHW") for result in results]
        options = "--layout NHWC --ragged --backend serial --copy-bandwidth 0"
        lines = [
            f'flip axes=W --shape {shape}x0 {options} --save "{self.scratch / shape}"' for shape in shapes
        ]
        for result, shape, _ in zip(results, shapes, self.reports(lines), strict=True):
            files = sorted((self.scratch / shape).glob("input0*.npy"))
            result.sizes = [np.load(file).shape[:2] for file in files]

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
    # A tiny call by name is all overhead.
    if result.seconds and not (result.row.back_to_back and report["bytes"] <= 1000):
        result.floor = (report["bytes"] - unread_bytes(result)) / report["copy_bytes_per_second"]
