"""Times Foveal beside PyTorch, torchvision and OpenCV, and prints a Markdown table.

The floor is the fewest bytes that a job must move, over the copy bandwidth measured in the same run. A peer's
cell is the fastest of the forms tried, and the speed-up is over the fastest peer. The table goes to standard
output, and progress to standard error. Exits with 1 if Foveal fails in a row; a missed target is no failure.

Needs torch, torchvision, opencv-python-headless, pillow and numpy.
"""

import argparse
import itertools
import json
import os
import re
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import table
from time_foveal import Foveal
from time_peers import PEERS, VERSIONS, Peers
from workloads import all_rows


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--foveal", type=Path, required=True, metavar="PATH", help="the foveal program")
    add("--device", choices=list(PEERS), required=True)
    add("--only", type=re.compile, default="", metavar="REGEX", help="the workloads whose names hold this")
    add("--neighbours", action="store_true", help="add odd widths, ragged batches and 1, 3 and 5 channels")
    add("--check", action="store_true", help="on the GPU, compare Foveal's timed output with its CPU's")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for every library [all cores]")
    add("--no-compile", action="store_true", help="leave out torch.compile")
    add("--compile-seconds", type=float, default=90, help="leave out what takes longer to compile [90]")
    add("--json", type=Path, metavar="FILE", help="write every figure, and each form of each peer")
    arguments = parser.parse_args()
    if not arguments.foveal.is_file():
        parser.error(f"there is no program {arguments.foveal}")
    if arguments.threads < 1:
        parser.error("--threads must be 1 or more")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    gpu = arguments.device != "cpu"
    rows = [
        row for row in all_rows(gpu, arguments.neighbours) if arguments.only.search(row.group or row.name)
    ]
    if not rows:
        sys.exit(f"no workload's name matches {arguments.only.pattern}")

    with tempfile.TemporaryDirectory() as scratch:
        backend = arguments.device if gpu else "openmp"
        check = arguments.check and gpu
        foveal = Foveal(arguments.foveal.resolve(), backend, arguments.threads, check, Path(scratch))
        try:
            info = foveal.run("info")
        except (OSError, RuntimeError) as error:
            sys.exit(str(error))
        results = foveal.measure(rows)

    def save() -> None:
        if arguments.json:
            entries = [{"name": result.row.name, **asdict(result)} for result in results]
            record = {"foveal": info, "peers": VERSIONS, "threads": arguments.threads, "rows": entries}
            arguments.json.write_text(json.dumps(record, indent=1) + "\n")

    save()
    peers = Peers(arguments.device, arguments.threads)
    if gpu and not arguments.no_compile:
        peers.compile(rows, arguments.compile_seconds)

    hardware = re.findall(rf"^{'device' if gpu else 'host'} +(.*)", info, re.MULTILINE)
    rates = [result.report.get("copy_bytes_per_second") for result in results if not result.row.one_thread]
    copy = [f"copy {rate / 1e9:.1f} GB/s" for rate in rates if rate][:1]
    print("; ".join([*hardware, *copy, *(f"{name} {version}" for name, version in VERSIONS.items())]) + "\n")
    print(table.heading(PEERS[arguments.device]), flush=True)
    for _, members in itertools.groupby(results, lambda result: result.row.group or result.row.name):
        group = list(members)
        for result in group:
            peers.measure(result)
        print(table.result_line(group, PEERS[arguments.device]), flush=True)
        save()
    return 1 if any(result.error for result in results) else 0


if __name__ == "__main__":
    sys.exit(main())
