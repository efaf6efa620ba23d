"""Times the peers as `foveal bench` times Foveal."""

import ctypes
import importlib
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cv2
import torch
import torchvision
from agreement import difference
from peer_case import Case, Form, Forms
from rows import Result, Row, Timing, brief

TORCH_MODULES = ["torch_image_peers", "torch_peers", "detection_peers"]

# By device, the modules of the peers that need not be installed.
OPTIONAL = {
    "cuda": {"Triton": "triton_peers", "CV-CUDA": "cvcuda_peers", "NPP": "npp_peers"},
    "cpu": {"OpenCV": "opencv_peers", "ONNX Runtime": "onnx_peers"},
}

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


def compile_forms(row: Row, device: str) -> None:
    use_one_thread()
    torch.cuda.empty_cache()  # of the row before
    with ThreadPoolExecutor(1) as pool:
        case = Case(Result(row), device, pool)
        for name in TORCH_MODULES:
            for form in forms_of(case, importlib.import_module(name)):
                if form.peer == "compiled":
                    runnable(form)()


class Timer:
    def __init__(self, device: str, threads: int, seconds_a_form: float) -> None:
        self.device = device
        self.threads = threads
        self.seconds_a_form = seconds_a_form
        self.pool = ThreadPoolExecutor(threads, initializer=use_one_thread)
        self.modules = {name: importlib.import_module(name) for name in TORCH_MODULES}
        self.versions = {"PyTorch": str(torch.__version__), "torchvision": str(torchvision.__version__)}
        for peer, name in OPTIONAL[device].items():
            try:
                self.modules[name] = importlib.import_module(name)
                self.versions[peer] = self.modules[name].VERSION
            except Exception as error:
                print(f"{peer} is left out: {brief(error)}", file=sys.stderr, flush=True)
        if device != "cpu":
            importlib.import_module("torch._inductor.compile_fx")  # while the workers compile
        torch.backends.cudnn.allow_tf32 = False  # f32 work is done in f32
        keep_freed_memory()

    def measure(self, result: Result, compiled: str | None, left_out: set[str]) -> Iterator[str | Timing]:
        """Each module's name, and then its timings. An error costs one form, or the rest of its module's.

        `compiled` is None where torch.compile is not to be used, and otherwise why it failed, if it did.
        """
        case = None
        for name, module in self.modules.items():
            if name in left_out or not hasattr(module, result.row.kind):
                continue
            yield name
            try:
                torch.set_num_threads(1 if result.row.one_thread else self.threads)
                case = case or Case(result, self.device, self.pool)
                for form in forms_of(case, module):
                    if form.peer != "compiled" or compiled == "":
                        result.timings.append(self.time_form(form, result))
                        yield result.timings[-1]
                    elif compiled:
                        yield Timing(form.peer, form.name, error=compiled)
            except Exception as error:
                yield Timing(name, "setting up", error=brief(error))
            if self.device != "cpu":
                torch.cuda.synchronize()  # ends this process if a kernel has spoilt the context

    def time_form(self, form: Form, result: Result) -> Timing:
        timing = Timing(form.peer, form.name)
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
