"""The options that compare.py and the sweeps share."""

import argparse
import os
import re
import sys
from pathlib import Path

from time_foveal import Foveal


def parser(description: str, compile_seconds: int | None = None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    add = made.add_argument
    add("--foveal", type=Path, required=True, metavar="PATH", help="the foveal program")
    add("--device", choices=["cpu", "cuda"], required=True)
    add("--only", type=re.compile, default="", metavar="REGEX", help="the rows whose names hold this")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for every library [all cores]")
    if compile_seconds is not None:
        add("--no-compile", action="store_true", help="leave out torch.compile")
        late = "leave out what is not compiled by then [%(default)s]"
        add("--compile-seconds", type=float, default=compile_seconds, metavar="N", help=late)
    add("--json", type=Path, metavar="FILE", help="write every figure, and each form of each peer")
    return made


def parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
    arguments = parser.parse_args()
    if not arguments.foveal.is_file():
        parser.error(f"there is no program {arguments.foveal}")
    if arguments.threads < 1:
        parser.error("--threads must be 1 or more")
    return arguments


def start_foveal(arguments: argparse.Namespace, scratch: Path) -> tuple[Foveal, str]:
    """The program and the text of `foveal info`. Exits if it does not run on that device."""
    backend = "openmp" if arguments.device == "cpu" else arguments.device
    foveal = Foveal(arguments.foveal.resolve(), backend, arguments.threads, scratch.resolve())
    try:
        return foveal, foveal.run("info")
    except (OSError, RuntimeError) as error:
        sys.exit(str(error))
