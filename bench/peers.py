"""Has the peers timed in a process of their own, so that one which crashes or hangs costs only its cell."""

import multiprocessing
import os
import sys
import time
from collections import Counter
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from rows import Result, Row, Timing, brief

PEERS = {
    "cuda": ["PyTorch", "compiled", "torchvision", "cuDNN", "NPP", "CV-CUDA", "Triton"],
    "cpu": ["PyTorch", "torchvision", "OpenCV blob", "OpenCV", "ONNX Runtime"],
}

MOST_SILENT_SECONDS = 120
MOST_CRASHES = 2  # of one module of peers, which is left out from then on

PROCESSES = multiprocessing.get_context("spawn")


def serve(pipe: Connection, *settings: Any) -> None:
    """Says which module it is about to try, and then sends each of its timings. None ends a row."""
    from time_peers import Timer  # this process alone pays for the peers' imports

    timer = Timer(*settings)
    pipe.send(timer.versions)
    with suppress(EOFError):  # the last row is done
        while True:
            for message in timer.measure(*pipe.recv()):
                pipe.send(message)
            pipe.send(None)


def fill_compile_cache(row: Row, device: str) -> None:
    from time_peers import compile_forms

    compile_forms(row, device)


class Peers:
    def __init__(self, device: str, threads: int, seconds_a_form: float = 0.5) -> None:
        self.device = device
        self.threads = threads
        self.seconds_a_form = seconds_a_form
        self.compiled: dict[
            str, str
        ] = {}  # by the name of each row that was tried: nothing, or why it failed
        self.crashes: Counter[str] = Counter()
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
        self.start()

    def start(self) -> None:
        self.pipe, far_end = PROCESSES.Pipe()
        settings = far_end, self.device, self.threads, self.seconds_a_form
        self.process = PROCESSES.Process(target=serve, args=settings, daemon=True)
        self.process.start()
        far_end.close()
        self.known_versions: dict[str, str] = {}

    def receive(self) -> Any:
        if not self.pipe.poll(MOST_SILENT_SECONDS):
            raise TimeoutError(f"no answer in {MOST_SILENT_SECONDS} s")
        return self.pipe.recv()

    def versions(self) -> dict[str, str]:
        """Waits until the peers are loaded."""
        try:
            self.known_versions = self.known_versions or self.receive()
        except EOFError:
            sys.exit("the peers could not be loaded")
        return self.known_versions

    def compile(self, rows: list[Row], most_seconds: float) -> None:
        """Compiles in many processes at once. The timing one then finds the kernels in Inductor's cache."""
        rows = [
            row for row in rows if row.with_peers and not (row.ragged or row.back_to_back or row.candidates)
        ]
        if not rows:
            return
        start = time.monotonic()
        with PROCESSES.Pool(min(len(rows), self.threads, 18)) as workers:
            tasks = [workers.apply_async(fill_compile_cache, (row, self.device)) for row in rows]
            for task in tasks:
                task.wait(max(0, start + most_seconds - time.monotonic()))
            for row, task in zip(rows, tasks, strict=True):
                try:
                    task.get(0)
                    self.compiled[row.name] = ""
                except multiprocessing.TimeoutError:
                    self.compiled[row.name] = f"not compiled within {most_seconds:g} s"
                except Exception as error:
                    self.compiled[row.name] = brief(error)
        print(f"Compiled for {time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)

    def measure(self, result: Result) -> None:
        row = result.row
        if not row.with_peers or (row.ragged and not result.sizes):
            return
        self.versions()
        left_out = {module for module, count in self.crashes.items() if count >= MOST_CRASHES}
        module = ""
        try:
            self.pipe.send((result, self.compiled.get(row.name), left_out))
            while message := self.receive():
                if isinstance(message, Timing):
                    result.timings.append(message)
                else:
                    module = message
        except (EOFError, OSError) as error:
            self.process.kill()
            self.process.join()
            self.crashes[module] += 1
            gone = ", and is left out from here on" if self.crashes[module] == MOST_CRASHES else ""
            result.timings.append(
                Timing(module, "any", error=f"it brought its process down{gone}; {brief(error)}")
            )
            self.start()
