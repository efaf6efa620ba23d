"""Times the peers as `foveal bench` times Foveal."""

import ctypes
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cv2
import detection_peers
import opencv_peers
import torch
import torch_peers
import torchvision
from peer_case import Case, Form, Forms
from rows import Result, Row, Timing, brief

PEERS = {
    "cuda": ["PyTorch", "compiled", "torchvision"],
    "cpu": ["PyTorch", "torchvision", "OpenCV blob", "OpenCV"],
}
VERSIONS = {"PyTorch": torch.__version__, "torchvision": torchvision.__version__, "OpenCV": cv2.__version__}

# Launch settings are tuned anew by the process that times, since the workers share a busy GPU.
COMPILE_OPTIONS = {"compile_threads": 1, "autotune_local_cache": False}


def use_one_thread() -> None:
    torch.get_num_threads()  # a thread's first call would otherwise undo the next line
    torch.set_num_threads(1)


def keep_freed_memory() -> None:
    """Most peers take no output argument; this spares them the page faults of a fresh one at each call."""
    trim_threshold, most_mappings = -1, -4  # glibc's M_TRIM_THRESHOLD and M_MMAP_MAX
    ctypes.CDLL(None).mallopt(trim_threshold, -1)
    ctypes.CDLL(None).mallopt(most_mappings, 0)


def runnable(form: Form) -> Callable[[], Any]:
    if form.peer != "compiled":
        return form.call
    torch.compiler.reset()
    compiled: Callable[[], Any] = torch.compile(
        form.call, fullgraph=True, dynamic=False, options=COMPILE_OPTIONS
    )
    return compiled


def fill_compile_cache(row: Row, device: str) -> None:
    with ThreadPoolExecutor(1) as pool:
        for form in getattr(torch_peers, row.stem)(Case(row, [], device, pool)):
            if form.peer == "compiled":
                runnable(form)()


class Peers:
    def __init__(self, device: str, threads: int) -> None:
        self.device = device
        self.threads = threads
        self.pool = ThreadPoolExecutor(threads, initializer=use_one_thread)
        self.uncompiled: dict[str, str] = {}  # by row, why
        self.compiles = False
        cv2.setNumThreads(1)  # the pool's threads take its place
        keep_freed_memory()

    def compile(self, rows: list[Row], most_seconds: float) -> None:
        """Compiles in other processes, all at once. This one then finds the kernels in Inductor's cache."""
        self.compiles = True
        rows = [
            row for row in rows if row.with_peers and not (row.ragged or row.back_to_back or row.candidates)
        ]
        if not rows:
            return
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
        start = time.monotonic()
        with multiprocessing.get_context("spawn").Pool(min(len(rows), self.threads, 18)) as workers:
            tasks = [workers.apply_async(fill_compile_cache, (row, self.device)) for row in rows]
            for row, task in zip(rows, tasks, strict=True):
                task.wait(max(0, start + most_seconds - time.monotonic()))
                # A worker's error is left for this process to meet again, and to report.
                if not task.ready():
                    self.uncompiled[row.name] = f"not compiled within {most_seconds:g} s"
        print(f"Compiled for {time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)

    def forms(self, result: Result, module: Any) -> Forms:
        if make := getattr(module, result.row.stem, None):
            yield from make(Case(result.row, result.sizes, self.device, self.pool))

    def measure(self, result: Result) -> None:
        row = result.row
        if not row.with_peers or (row.ragged and not result.sizes):
            return
        modules = {"PyTorch": detection_peers if row.candidates else torch_peers}
        modules |= {"OpenCV": opencv_peers} if self.device == "cpu" else {}
        for peer, module in modules.items():
            try:
                for form in self.forms(result, module):
                    if form.peer != "compiled" or self.compiles:
                        result.timings.append(self.time_form(form, row))
            except Exception as error:
                result.timings.append(Timing(peer, "setting up", error=brief(error)))

    def time_form(self, form: Form, row: Row) -> Timing:
        if form.peer == "compiled" and row.name in self.uncompiled:
            return Timing(form.peer, form.name, error=self.uncompiled[row.name])
        try:
            torch.set_num_threads(1 if row.one_thread else self.threads)
            return Timing(form.peer, form.name, self.median(runnable(form), row))
        except Exception as error:
            return Timing(form.peer, form.name, error=brief(error))

    def median(self, call: Callable[[], Any], row: Row) -> float:
        on_gpu = self.device != "cpu"
        for _ in range(3 if on_gpu else 1):
            call()
        if row.back_to_back:
            return statistics.median(self.wall_time(call, row.calls_a_round) for _ in range(5))
        seconds: list[float] = []
        while len(seconds) < 3 or (len(seconds) < 15 and sum(seconds) < 0.5):
            seconds.append(event_time(call) if on_gpu else self.wall_time(call, 1))
        return statistics.median(seconds)

    def wall_time(self, call: Callable[[], Any], calls: int) -> float:
        wait = torch.cpu.synchronize if self.device == "cpu" else torch.cuda.synchronize
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        wait()
        return (time.perf_counter() - start) / calls


def event_time(call: Callable[[], Any]) -> float:
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    # Flushes the cache, and keeps the GPU busy while the call is queued.
    torch.zeros(2**28, dtype=torch.int32, device="cuda")
    start.record()
    call()
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop)) * 1e-3
