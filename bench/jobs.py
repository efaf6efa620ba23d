"""Times whole jobs, from cached JPEG files to letterboxed f32 tensors, and prints a Markdown table.

Foveal runs as a command, on a short and a long list. Its rate is the extra images over the extra time,
which leaves out its start, as the peers' rates leave out theirs. Needs what compare.py needs.
"""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from torchvision.io import ImageReadMode, decode_jpeg, read_file

PIPELINE = Path(__file__).resolve().parent / "pipelines" / "job.yaml"
CORES = sorted(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Job:
    name: str
    files: list[Path]
    size: int
    reduce: bool = False


def copies(photos: list[Path], folder: Path, count: int) -> list[Path]:
    """Each has a comment of its own, since a file's content decides its decoder."""
    folder.mkdir()
    files = [folder / f"{i:05}.jpg" for i in range(count)]
    for i, file in enumerate(files):
        content = photos[i % len(photos)].read_bytes()
        file.write_bytes(content[:2] + b"\xff\xfe\x00\x07" + file.stem.encode() + content[2:])
    return files


def large_photos(photos: list[Path], folder: Path) -> list[Path]:
    """Mosaics of 3000x4000 with a camera's settings: quality 90 and 4:2:0."""
    random = np.random.default_rng(0)
    tiles = [Image.open(photo).convert("RGB").resize((800, 600)) for photo in photos]
    files = [folder / f"large{i}.jpg" for i in range(4)]
    for file in files:
        mosaic = Image.new("RGB", (4000, 3000))
        for place in range(25):
            mosaic.paste(tiles[random.integers(len(tiles))], (place % 5 * 800, place // 5 * 600))
        mosaic.save(file, quality=90)
    return files


def foveal_seconds(program: Path, device: str, job: Job, count: int, ranks: int = 0) -> float:
    """With `ranks`, each is bound to a core of its own."""
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(count // len(job.files)):
            folder = Path(scratch, str(number))
            folder.mkdir()
            for file in job.files:
                (folder / file.name).hardlink_to(file)
        command = [str(program), "run", str(PIPELINE), f"input={scratch}", f"size={job.size}"]
        command += [f"reduce={job.reduce}", f"--backend={'openmp' if device == 'cpu' else device}"]
        command += ["gpu_share=0.78"] if job.reduce else []  # the cores are then quicker
        commands = [["taskset", "-c", str(CORES[i]), *command, f"--shard={i}/{ranks}"] for i in range(ranks)]
        bound = {**os.environ, "OMP_PROC_BIND": "true"} if device == "cpu" else None
        start = time.perf_counter()
        processes = [
            subprocess.Popen(words, stdout=subprocess.DEVNULL, env=bound) for words in commands or [command]
        ]
        if {process.wait() for process in processes} != {0}:
            raise RuntimeError("foveal failed")
        return time.perf_counter() - start


def opencv_forms(job: Job) -> Iterator[tuple[str, Callable[[], Any]]]:
    blob = cv2.dnn.Image2BlobParams()
    blob.size, blob.scalefactor, blob.swapRB = (job.size, job.size), (1 / 255,) * 3, True
    blob.paddingmode, blob.borderValue = cv2.dnn.DNN_PMODE_LETTERBOX, (114,) * 3
    flag = cv2.IMREAD_REDUCED_COLOR_4 if job.reduce else cv2.IMREAD_COLOR

    def convert(files: list[Path]) -> None:
        out = np.empty((1, 3, job.size, job.size), np.float32)
        for file in files:
            image: Any = cv2.imread(str(file), flag)
            cv2.dnn.blobFromImageWithParams(image, out, blob)

    cv2.setNumThreads(len(CORES))
    yield "OpenCV", lambda: convert(job.files)
    cv2.setNumThreads(1)
    with ThreadPoolExecutor(len(CORES)) as pool:
        parts = [job.files[i :: len(CORES)] for i in range(len(CORES))]
        yield "OpenCV by threads", lambda: list(pool.map(convert, parts))


def torchvision_forms(job: Job) -> Iterator[tuple[str, Callable[[], Any]]]:
    batches = [job.files[i : i + 64] for i in range(0, len(job.files), 64)]
    out = torch.empty((64, 3, job.size, job.size), device="cuda")

    def convert(pool: ThreadPoolExecutor) -> None:
        for contents in pool.map(lambda files: [read_file(str(file)) for file in files], batches):
            out.fill_(114)
            for i, image in enumerate(decode_jpeg(contents, ImageReadMode.RGB, "cuda")):
                rows, columns = (round(side * job.size / max(image.shape[1:])) for side in image.shape[1:])
                if (rows, columns) != image.shape[1:]:
                    image = torch.nn.functional.interpolate(
                        image[None].float(), (rows, columns), mode="bilinear"
                    )[0]
                top, left = (job.size - rows) // 2, (job.size - columns) // 2
                out[i, :, top : top + rows, left : left + columns] = image
            out.mul_(1 / 255)
        torch.cuda.synchronize()

    with ThreadPoolExecutor(2) as pool:
        yield "torchvision", lambda: convert(pool)


def rate_of(work: Callable[[], Any], count: int) -> float:
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return count / statistics.median(seconds[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--foveal", type=Path, required=True, metavar="PATH", help="the foveal program")
    parser.add_argument("--device", choices=["cpu", "cuda"], required=True)
    parser.add_argument("--photos", type=Path, required=True, metavar="FOLDER", help="of JPEG files")
    parser.add_argument(
        "--only", type=re.compile, default="", metavar="REGEX", help="of files and size, or ranks"
    )
    arguments = parser.parse_args()
    program, device = arguments.foveal.resolve(), arguments.device
    gpu = device != "cpu"
    photos = sorted(arguments.photos.glob("*.jpg"))

    with tempfile.TemporaryDirectory() as scratch:
        small = copies(photos, Path(scratch, "small"), len(photos) * (60 if gpu else 4))
        large = copies(large_photos(photos, Path(scratch)), Path(scratch, "large"), 256 if gpu else 8)
        jobs = [Job("photos", small, 640), Job("photos", small, 416), Job("12 megapixels", large, 640)]
        jobs.append(Job("12 megapixels, reduce", large, 640, reduce=True))
        print("| files | size | Foveal, images a second | its start | peer | speed-up |\n" + "|---" * 6 + "|")
        for job in (job for job in jobs if arguments.only.search(f"{job.name} {job.size}")):
            short, long = len(job.files), len(job.files) * (40 if gpu and job.files is small else 16)
            first = min(foveal_seconds(program, device, job, short) for _ in range(2))
            second = foveal_seconds(program, device, job, long)
            rate = (long - short) / (second - first)
            peers = [
                (name, rate_of(work, short))
                for name, work in (torchvision_forms if gpu else opencv_forms)(job)
            ]
            cells = [job.name, job.size, f"{rate:.0f}", f"{max(first - short / rate, 0):.2f} s"]
            cells.append("; ".join(f"{name} {own:.0f}" for name, own in peers))
            cells.append("; ".join(f"{rate / own:.2f}" for _, own in peers))
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)
        if not gpu and len(CORES) > 1 and arguments.only.search("ranks"):
            one, two = (foveal_seconds(program, device, jobs[0], 12 * len(small), ranks) for ranks in (1, 2))
            print(f"\nTwo single-core ranks are {one / two:.2f} times as fast as one.")


if __name__ == "__main__":
    main()
