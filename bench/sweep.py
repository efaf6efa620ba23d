"""Draws cases for every op from a seed, times Foveal beside its peers, and lists where it is furthest behind.

A case depends only on --seed, --most-bytes, its family and its number, so --only and --cases do not change
it. The report goes to standard output, and progress to standard error. Exits with 1 if Foveal fails in a
case, or if it has an op that is neither drawn nor excused in draws.py; a slow case is no failure.

Needs what compare.py needs.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import options
import sweep_report
import table
from draws import FAMILIES, NOT_DRAWN, drawn, total_bytes
from peers import Peers
from rows import Result, Row, load_results, repeats, save_results

COMPARED_BYTES = 2**22
SECONDS_A_FORM = 0.02

# For the CPU, whose check runs the slow emulated kernels, and for the GPU.
MOST_BYTES = {"cpu": 2**28, "cuda": 2**31}
CHECK_BYTES = {"cpu": 2**22, "cuda": 2**29}


def byte_count(text: str) -> int:
    return int(float(text))


def parse_arguments() -> argparse.Namespace:
    parser = options.parser(__doc__, compile_seconds=35)
    add = parser.add_argument
    add("--seed", type=int, default=0)
    add("--cases", type=int, default=7, metavar="N", help="for each op; chains get three times as many [7]")
    size: dict[str, Any] = {"type": byte_count, "metavar": "BYTES"}
    add("--most-bytes", **size, help="of a case's input and output [256 MiB on the CPU, 2 GiB on the GPU]")
    add("--check-bytes", **size, help="check cases up to this size [4 MiB on the CPU, 512 MiB on the GPU]")
    add("--compile-bytes", **size, default=2**24, help="use torch.compile from this size on [16 MiB]")
    add("--peers-from", type=Path, metavar="FILE", help="take the peers' times from an earlier --json")
    add("--tune", action="store_true", help="compare with `foveal bench --tune`, in place of the peers")
    add("--keep", type=Path, metavar="DIR", help="keep the pipelines and inputs that the report names here")
    add(
        "--worst", type=int, default=15, metavar="N", help="the length of each list; every miss is shown [15]"
    )
    arguments = options.parse(parser)
    arguments.most_bytes = arguments.most_bytes or MOST_BYTES[arguments.device]
    if arguments.check_bytes is None:
        arguments.check_bytes = CHECK_BYTES[arguments.device]
    if arguments.most_bytes < 2**20:
        parser.error("--most-bytes must be at least 1 MiB")
    if arguments.peers_from and not arguments.peers_from.is_file():
        parser.error(f"there is no file {arguments.peers_from}")
    return arguments


def draw_rows(arguments: argparse.Namespace) -> list[Row]:
    rows = []
    for family, (_, weight) in FAMILIES.items():
        for number in range(arguments.cases * weight):
            row = drawn(arguments.seed, family, number, arguments.most_bytes)
            size = total_bytes(row)
            repeat = repeats(size, arguments.device != "cpu")
            rows.append(
                replace(
                    row, repeat=repeat, checked=size <= arguments.check_bytes, compared=size <= COMPARED_BYTES
                )
            )
    return [row for row in rows if arguments.only.search(row.name)]


def reuse_peers(file: Path, results: list[Result]) -> dict[str, str]:
    earlier, facts = load_results(file)
    timings = {result.row.name: result.timings for result in earlier}
    for result in results:
        result.timings = timings.get(result.row.name, [])
    if missing := sum(result.row.name not in timings for result in results):
        print(f"{file} lacks {missing} of the cases; were --seed and --most-bytes the same?", file=sys.stderr)
    return dict(facts["peers"])


def time_peers(
    arguments: argparse.Namespace, results: list[Result], versions: dict[str, str], save: Callable[[], None]
) -> None:
    peers = Peers(arguments.device, arguments.threads, SECONDS_A_FORM)
    working = [result for result in results if result.seconds]
    if arguments.device != "cpu" and not arguments.no_compile:
        large = [result.row for result in working if total_bytes(result.row) >= arguments.compile_bytes]
        peers.compile(sorted(large, key=total_bytes, reverse=True), arguments.compile_seconds)
    versions |= peers.versions()
    for number, result in enumerate(working):
        peers.measure(result)
        if number % 20 == 19:
            save()


def main() -> int:
    arguments = parse_arguments()
    rows = draw_rows(arguments)
    if not rows:
        sys.exit(f"no case's name matches {arguments.only.pattern}")
    if arguments.keep:
        arguments.keep.mkdir(parents=True, exist_ok=True)
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        foveal, info = options.start_foveal(arguments, arguments.keep or Path(scratch))
        foveal.verbose = False
        ops = {line.split()[0] for line in foveal.run("ops").splitlines()}
        if unknown := ops - FAMILIES.keys() - NOT_DRAWN.keys():
            sys.exit(f"draws.py neither draws nor excuses {', '.join(sorted(unknown))}")
        results = foveal.measure(rows)
        print(f"Foveal took {time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)
        versions = reuse_peers(arguments.peers_from, results) if arguments.peers_from else {}

        def save() -> None:
            if arguments.json:
                facts = {
                    "threads": arguments.threads,
                    "seed": arguments.seed,
                    "most_bytes": arguments.most_bytes,
                }
                save_results(arguments.json, results, foveal=info, peers=versions, **facts)

        save()
        if arguments.tune:
            foveal.tune(results)
        elif not arguments.peers_from:
            time_peers(arguments, results, versions, save)
        save()
    print(f"All took {time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)
    print(f"Seed {arguments.seed}; {table.setting(info, results, versions)}")
    report = sweep_report.against_tuned if arguments.tune else sweep_report.against_peers
    text = "\n".join(report(results, arguments.worst))
    print(text.replace(f"{Path(scratch).resolve()}/", ""))
    return 1 if any(result.error for result in results) else 0


if __name__ == "__main__":
    sys.exit(main())
