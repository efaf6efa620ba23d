"""Judges results against their targets, and writes the lines of the Markdown table."""

import re
import statistics

from rows import Result, Target


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    value, unit = (seconds * 1e3, "ms") if seconds >= 5e-3 else (seconds * 1e6, "us")
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def describe(target: Target) -> str:
    bounds = [
        target.floors and f"{target.floors:.3g} x floor",
        target.seconds and duration(target.seconds),
        target.speedup and f"{target.speedup:.3g} x {target.over}",
    ]
    return " or ".join(bound for bound in bounds if bound)


def verdict(results: list[Result]) -> str:
    """A group's speed-up is the geometric mean, and none of its rows may be slower than the peer."""
    target = results[0].row.target
    if any(result.error for result in results):
        return "FAILED"
    if target is None:
        return ""
    speedups = [speedup for result in results if (speedup := result.speedup(target.over))]
    compared = len(speedups) == len(results)
    met = any(
        [
            target.floors and all(result.floors and result.floors <= target.floors for result in results),
            target.seconds and all(result.seconds and result.seconds <= target.seconds for result in results),
            target.speedup and compared and statistics.geometric_mean(speedups) >= target.speedup,
        ]
    )
    if not met and target.speedup and not compared:
        return "no peer"
    behind = results[0].row.group and min(speedups, default=1) < 1
    return "yes" if met and not behind else "NO"


def peer_cell(result: Result, peer: str) -> str:
    if best := result.fastest(peer):
        return duration(best.seconds)
    errors = [timing.error for timing in result.timings if timing.peer == peer]
    return f"failed: {errors[0][:60]}" if errors else ""


def line(cells: list[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "/") for cell in cells) + " |"


def hardware(info: str) -> str:
    """From the text of `foveal info`."""
    on_host = re.search(r"^using +(openmp|serial)", info, re.MULTILINE)
    return "; ".join(re.findall(rf"^{'host' if on_host else 'device'} +(.*)", info, re.MULTILINE))


def setting(info: str, results: list[Result], versions: dict[str, str]) -> str:
    rates = [result.report.get("copy_bytes_per_second") for result in results if not result.row.one_thread]
    copy = [f"copy {rate / 1e9:.1f} GB/s" for rate in rates if rate][:1]
    return "; ".join([hardware(info), *copy, *(f"{name} {version}" for name, version in versions.items())])


def header(cells: list[str]) -> str:
    return line(cells) + "\n" + "|---" * len(cells) + "|"


def heading(peers: list[str]) -> str:
    return header(["workload", "Foveal", "floor", "x floor", *peers, "speed-up", "target", "met"])


def single_cells(result: Result, peers: list[str]) -> list[str]:
    own = f"failed: {result.error[:80]}" if result.error else duration(result.seconds)
    cells = [result.row.name, own, duration(result.floor), ratio(result.floors)]
    return [*cells, *(peer_cell(result, peer) for peer in peers), ratio(result.speedup())]


def group_cells(results: list[Result], peers: list[str]) -> list[str]:
    def mean(values: list[float | None]) -> float | None:
        known = [value for value in values if value]
        return statistics.geometric_mean(known) if len(known) == len(values) else None

    cells = [
        f"{results[0].row.group}: geometric mean of {len(results)}",
        duration(mean([result.seconds for result in results])),
        duration(mean([result.floor for result in results])),
        ratio(mean([result.floors for result in results])),
    ]
    for peer in peers:
        fastest = [result.fastest(peer) for result in results]
        cells.append(duration(mean([timing.seconds if timing else None for timing in fastest])))
    worst = min(results, key=lambda result: result.speedup() or 0)
    where = " ".join([*worst.row.assignments, worst.row.dimensions])
    speedup = ratio(mean([result.speedup() for result in results]))
    return [*cells, f"{speedup}; worst {ratio(worst.speedup()) or 'unknown'} ({where})"]


def result_line(results: list[Result], peers: list[str]) -> str:
    """For one row, or for all rows of a group."""
    row = results[0].row
    cells = group_cells(results, peers) if row.group else single_cells(results[0], peers)
    return line([*cells, describe(row.target) if row.target else "", verdict(results)])
