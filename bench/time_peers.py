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
import onnx_peers
import onnxruntime
import opencv_peers
import torch
import torch_image_peers
import torch_peers
import torchvision
from agreement import difference
from peer_case import Case, Form, Forms
from rows import Result, Row, Timing, brief

PEERS = {
    "cuda": ["PyTorch", "compiled", "torchvision", "cuDNN"],
    "cpu": ["PyTorch", "torchvision", "OpenCV blob", "OpenCV", "ONNX Runtime"],
}
VERSIONS = {"PyTorch": torch.__version__, "torchvision": torchvision.__version__, "OpenCV": cv2.__version__}
VERSIONS |= {"ONNX Runtime": onnxruntime.__version__}

TORCH_MODULES = [torch_image_peers, torch_peers, detection_peers]
MODULES = {"cuda": TORCH_MODULES, "cpu": [*TORCH_MODULES, opencv_peers, onnx_peers]}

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


def forms_of(case: Case, module: Any) -> Forms:
    if make := getattr(module, case.row.kind, None):
        yield from make(case)


def fill_compile_cache(row: Row, device: str) -> None:
    use_one_thread()
    torch.cuda.empty_cache()  # of the row before
    with ThreadPoolExecutor(1) as pool:
        case = Case(Result(row), device, pool)
        for module in TORCH_MODULES:
            for form in forms_of(case, module):
                if form.peer == "compiled":
                    runnable(form)()


class Peers:
    def __init__(self, device: str, threads: int, seconds_a_form: float = 0.5) -> None:
        self.device = device
        self.threads = threads
        self.seconds_a_form = seconds_a_form
        self.pool = ThreadPoolExecutor(threads, initializer=use_one_thread)
        self.compiled: dict[
            str, str
        ] = {}  # by the name of each row that was tried: nothing, or why it failed
        torch.backends.cudnn.allow_tf32 = False  # f32 work is done in f32
        keep_freed_memory()

    def compile(self, rows: list[Row], most_seconds: float) -> None:
        """Compiles in other processes, all at once. This one then finds the kernels in Inductor's cache."""
        rows = [
            row for row in rows if row.with_peers and not (row.ragged or row.back_to_back or row.candidates)
        ]
        if not rows:
            return
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
        start = time.monotonic()
        with multiprocessing.get_context("spawn").Pool(min(len(rows), self.threads, 18)) as workers:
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
        """An error costs one form, or at worst the rest of one module's."""
        row = result.row
        if not row.with_peers or (row.ragged and not result.sizes):
            return
        case = None
        for module in MODULES[self.device]:
            try:
                torch.set_num_threads(1 if row.one_thread else self.threads)
                case = case or Case(result, self.device, self.pool)
                for form in forms_of(case, module):
                    if form.peer != "compiled" or row.name in self.compiled:
                        result.timings.append(self.time_form(form, result))
            except Exception as error:
                result.timings.append(Timing(module.__name__, "setting up", error=brief(error)))

    def time_form(self, form: Form, result: Result) -> Timing:
        timing = Timing(form.peer, form.name)
        if form.peer == "compiled" and self.compiled[result.row.name]:
            timing.error = self.compiled[result.row.name]
            return timing
        try:
            cv2.setNumThreads(1 if form.pooled else torch.get_num_threads())
            call = runnable(form)
            output = call()
            timing.differs = difference(form, output, result) if result.saved else ""
            del output
            best = result.fastest(form.peer)
            timing.seconds = self.median(call, result.row, best.seconds if best else None)
        except Exception as error:
            timing.error = brief(error)
        return timing

    def median(self, call: Callable[[], Any], row: Row, to_beat: float | None) -> float:
        """Of a call that has run once. It is given up if it is far behind another form of its peer."""
        on_gpu = self.device != "cpu"
        if row.back_to_back:
            return statistics.median(self.wall_time(call, row.calls_a_round) for _ in range(5))
        seconds: list[float] = []
        while len(seconds) < row.repeat:
            seconds.append(event_time(call) if on_gpu else host_time(call))
            spent = sum(seconds) / self.seconds_a_form
            hopeless = to_beat and min(seconds) > 2 * to_beat
            if spent > (1 if len(seconds) >= 3 or hopeless else 8):
                break
        return statistics.median_low(seconds)

    def wall_time(self, call: Callable[[], Any], calls: int) -> float:
        wait = torch.cpu.synchronize if self.device == "cpu" else torch.cuda.synchronize
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        wait()
        return (time.perf_counter() - start) / calls


def host_time(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def event_time(call: Callable[[], Any]) -> float:
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    # Flushes the cache, and keeps the GPU busy while the call is queued.
    torch.zeros(2**28, dtype=torch.int32, device="cuda")
    start.record()
    call()
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop)) * 1e-3
