"""Times Foveal's readers and writers beside their peers, on folders drawn from a seed; the worst come first.

Inputs are cached. Each peer has a process for each of Foveal's threads, and has been imported. Foveal's start
is the time of the same command on one tiny file; it is taken off, and shown. A writer's job reads .npy files,
and on both sides ends only when every file has been forced to the disk. `foveal op` does not wait for that,
and nor do its peers. The peers use the host whatever the device is. Each result is checked, and a wrong one
gives exit 1.

Needs what compare.py needs, and h5py, nibabel, tifffile and imagecodecs.
"""

import itertools
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import file_cases
import numpy as np
import options
import table
import tifffile
import torch
from file_cases import Bench, Race
from file_data import SIZES, draw_folder
from file_formats import FORMATS


@dataclass
class Outcome:
    name: str
    error: str = ""
    seconds: float = 0
    start: float = 0
    peer: str = ""  # the fastest
    peer_seconds: float = 0
    size: float | None = None

    @property
    def speedup(self) -> float:
        return 0 if self.error else self.peer_seconds / self.seconds


def draw_cases(seed: int, seconds: float) -> Iterator[tuple[str, Callable[[Bench], Race]]]:
    """Each has a generator of its own, so that it is the same whatever else runs."""

    def generator(name: str) -> Any:
        return np.random.default_rng([seed, zlib.crc32(name.encode())])

    kinds = [("read", file_cases.reading, name) for name in FORMATS]
    kinds += [("read tar of", file_cases.reading_shards, name) for name in ("JPEG", "PNG")]
    kinds += [("write", file_cases.writing, name) for name in FORMATS if FORMATS[name].writer]
    for verb, prepare, name in kinds:
        random, form = generator(f"{verb} {name}"), FORMATS[name]
        speed, overhead = (form.write_speed, 1e-3) if verb == "write" else (form.speed, 1e-4)
        arrays = [kind for kind in form.kinds if kind[1] or verb != "write" or name != "npy"]
        size = random.choice([size for size in SIZES if size != "large" or "tar" not in verb])
        folder = draw_folder(random, arrays, speed, overhead, seconds, size)
        yield f"{verb} {name}: {folder}", partial(prepare, name, folder, random)
    for name in ("coco", "csv", "jsonl", "yolo"):
        random = generator(name)
        side = int(random.integers(2, 18))
        count = round(seconds / (side * side * 3e-6 + (1e-3 if name == "yolo" else 5e-5)))
        prepared = partial(file_cases.writing_detections, name, side, max(count, 2), random)
        yield f"write {name}: {count} x {side * side} boxes", prepared
    for name, (_, dtypes, _, _) in file_cases.OPS.items():
        random = generator(name)
        dtype = str(random.choice(dtypes))
        image = (int(random.choice([1, 3, 5])), *map(int, random.integers(20, 1000, 2)))
        shape = (int(seconds * random.uniform(3e7, 2e8) / np.prod(image)) + 1, *image)
        title = f"op {name}: {np.dtype(dtype)} {'x'.join(map(str, shape))}"
        yield title, partial(file_cases.one_op, name, shape, dtype, random)


def measure(name: str, prepare: Callable[[Bench], Race], bench: Bench, rounds: int) -> Outcome:
    """Each time is the least of its rounds. A peer that is far behind another runs only once."""
    try:
        race = prepare(bench)
        peers = {peer: work() for peer, work in race.peers.items()}
        starts, totals = [], []
        for number in range(rounds):
            for peer in peers:
                if number > 0 and peers[peer] < 1.3 * min(peers.values()):
                    peers[peer] = min(peers[peer], race.peers[peer]())
            starts.append(race.start())
            totals.append(race.foveal())
    except RuntimeError as error:
        return Outcome(name, str(error))
    best = min(peers, key=lambda peer: peers[peer])
    seconds = max(min(totals) - min(starts), statistics.median(starts) - min(starts), 1e-3)  # or the noise
    return Outcome(
        name, "", seconds, min(starts), best, peers[best], race.sizes(best) if race.sizes else None
    )


def print_table(outcomes: list[Outcome]) -> None:
    heading = ["case", "Foveal", "its start", "best peer", "speed-up", "size over the peer's"]
    print(table.line(heading) + "\n" + "|---" * len(heading) + "|")
    for one in sorted(outcomes, key=lambda one: one.speedup):
        cells = [table.duration(one.seconds), table.duration(one.start)]
        cells += [
            f"{one.peer} {table.duration(one.peer_seconds)}",
            table.ratio(one.speedup),
            table.ratio(one.size),
        ]
        print(table.line([one.name, *([f"FAILED: {one.error}"] if one.error else cells)]))
    if speedups := [one.speedup for one in outcomes if not one.error]:
        behind = sum(speedup < 1 / 1.1 for speedup in speedups)
        print(f"\n{behind} of {len(speedups)} cases are more than 10% slower than the best peer.", end=" ")
        print(f"The geometric mean of the speed-ups is {statistics.geometric_mean(speedups):.2f}.")


def bind(cores: Any) -> None:
    """Some systems leave two new threads on one core for a while, so both sides bind theirs."""
    torch.set_num_threads(1)
    os.sched_setaffinity(0, [cores.get()])


def main() -> int:
    parser = options.parser(__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0)
    add("--seconds", type=float, default=0.06, help="about what a peer is to take for a case [0.06]")
    add("--rounds", type=int, default=3, help="[3]")
    add("--scratch", type=Path, metavar="FOLDER", help="on the file system to test [the temporary one]")
    arguments = options.parse(parser)
    if min(arguments.seconds, arguments.rounds) <= 0:
        parser.error("--seconds and --rounds must be above 0")
    threads = arguments.threads
    cases = [
        case
        for case in draw_cases(arguments.seed, arguments.seconds * threads)
        if arguments.only.search(case[0])
    ]
    if not cases:
        sys.exit(f"no case's name matches {arguments.only.pattern}")

    cv2.setNumThreads(1)
    torch.set_num_threads(threads)
    tifffile.TIFF.MAXWORKERS = threads  # which it uses only for large files
    backend = "openmp" if arguments.device == "cpu" else arguments.device
    outcomes = []
    forking = multiprocessing.get_context("fork")
    cores = forking.SimpleQueue()
    for core in itertools.islice(itertools.cycle(sorted(os.sched_getaffinity(0))), threads):
        cores.put(core)
    with ProcessPoolExecutor(threads, forking, bind, (cores,)) as pool:
        pool.submit(int).result()  # forks before any library has started threads
        for name, prepare in cases:
            print(name, file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
                bench = Bench(arguments.foveal.resolve(), backend, threads, pool, Path(scratch).resolve())
                outcomes.append(measure(name, prepare, bench, arguments.rounds))
    print_table(outcomes)
    if arguments.json:
        record = {"seed": arguments.seed, "threads": threads, "cases": [asdict(one) for one in outcomes]}
        arguments.json.write_text(json.dumps(record, indent=1) + "\n")
    return 1 if any(one.error for one in outcomes) else 0


if __name__ == "__main__":
    sys.exit(main())
