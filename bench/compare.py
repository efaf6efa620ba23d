"""Times Foveal beside its peers on the named workloads, and prints a Markdown table.

The floor is the fewest bytes that a job must move, over the copy bandwidth measured in the same run. A peer's
cell is the fastest of the forms tried, and the speed-up is over the fastest peer. The table goes to standard
output, and progress to standard error. Exits with 1 if Foveal fails in a row; a missed target is no failure.

Needs torch, torchvision, opencv-python-headless, pillow, pyyaml and numpy. ONNX Runtime (with onnx), Triton,
CV-CUDA and NPP (in $CUDA_HOME or /usr/local/cuda) are compared where they are installed.
"""

import argparse
import itertools
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import options
import table
from peers import PEERS, Peers
from rows import save_results
from workloads import all_rows, size_rows


def parse_arguments() -> argparse.Namespace:
    parser = options.parser(__doc__, compile_seconds=90)
    add = parser.add_argument
    add("--neighbours", action="store_true", help="add odd widths, ragged batches and 1, 3 and 5 channels")
    add(
        "--sizes", action="store_true", help="time the five core ops from tiny to large, for plot.py, instead"
    )
    add("--check", action="store_true", help="on the GPU, compare Foveal's timed output with its CPU's")
    return options.parse(parser)


def main() -> int:
    arguments = parse_arguments()
    gpu = arguments.device != "cpu"
    rows = [
        replace(row, checked=arguments.check and gpu)
        for row in (size_rows(gpu) if arguments.sizes else all_rows(gpu, arguments.neighbours))
        if arguments.only.search(row.group or row.name)
    ]
    if not rows:
        sys.exit(f"no workload's name matches {arguments.only.pattern}")

    with tempfile.TemporaryDirectory() as scratch:
        foveal, info = options.start_foveal(arguments, Path(scratch))
        results = foveal.measure(rows)

    versions: dict[str, str] = {}

    def save() -> None:
        if arguments.json:
            save_results(
                arguments.json,
                results,
                foveal=info,
                peers=versions,
                threads=arguments.threads,
                sizes=arguments.sizes,
            )

    save()
    peers = Peers(arguments.device, arguments.threads)
    if gpu and not arguments.no_compile:
        peers.compile(rows, arguments.compile_seconds)

    versions |= peers.versions()
    print(table.setting(info, results, versions) + "\n")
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
