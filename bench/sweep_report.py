"""The sweep's findings, as Markdown."""

import json
import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from draws import total_bytes
from rows import Result
from table import duration, header, line, ratio

BEHIND = 1.1  # times the best peer's time
TUNING_GAP = 1.15
LEAST_FLOOR = 10e-6  # below it, a call's overhead hides how far its kernel is from the floor


def mean(values: Iterable[float | None]) -> str:
    known = [value for value in values if value]
    return ratio(statistics.geometric_mean(known)) if known else ""


def over_eager(result: Result) -> float | None:
    """PyTorch's NMS is in torchvision."""
    eager = [speedup for peer in ("PyTorch", "cuDNN") if (speedup := result.speedup(peer))]
    return min(eager) if eager else result.speedup("torchvision")


def has_room(result: Result) -> bool:
    """Whether the best peer takes more than twice the floor."""
    best = result.fastest()
    return bool(best and best.seconds and result.floor and best.seconds > 2 * result.floor)


def is_behind(result: Result) -> bool:
    return (result.speedup() or math.inf) < 1 / BEHIND


def is_large(result: Result) -> bool:
    return (result.floor or 0) >= LEAST_FLOOR


def family(result: Result) -> str:
    return result.row.label.partition("#")[0]


def size_class(result: Result) -> str:
    size = total_bytes(result.row)
    return "under 64 KiB" if size < 2**16 else "64 KiB to 16 MiB" if size < 2**24 else "over 16 MiB"


def kernels(result: Result) -> str:
    launches = Counter(
        f"{own['kernel'].removeprefix('foveal::')} on {own['backend']}: {own['why']}"
        for own in result.report.get("launches", [])
    )
    return "; ".join(text if count == 1 else f"{count} x {text}" for text, count in launches.items())


def entry(result: Result, finding: str) -> str:
    row, best = result.row, result.fastest()
    facts = (
        [f"Foveal {duration(result.seconds)}", f"floor {duration(result.floor)}"] if result.seconds else []
    )
    facts += [f"{best.peer} ({best.form}) {duration(best.seconds)}"] if best else []
    lines = [
        f"- {row.label}, {finding}: {', '.join(facts)}. {kernels(result)}",
        f"  `foveal bench {result.command}`",
    ]
    if row.candidates:
        lines.append(f"  on {row.dtype} {row.dimensions} with {row.candidates} candidates an image")
    if row.pipeline:
        lines.append(f"  whose file holds `{json.dumps({'steps': row.pipeline})}`")
    return "\n".join(lines)


def worst(
    title: str, results: list[Result], measure: Callable[[Result], float | None], unit: str, count: int
) -> Iterator[str]:
    ranked = sorted(
        ((value, i) for i, result in enumerate(results) if (value := measure(result))), reverse=True
    )
    if ranked:
        yield f"\n## {title}\n"
    for value, i in ranked[:count]:
        changes = results[i].report.get("tuned", [])
        tuned = "; ".join(f"{own['name']} {own['usual']} to {own['chosen']}" for own in changes)
        yield entry(results[i], f"{value:.2f} x {unit}") + (f"\n  tuned: {tuned}" if tuned else "")


def summary(results: list[Result], title: str, key: Callable[[Result], str]) -> Iterator[str]:
    cells = [title, "cases", "over eager", "over best peer", "worst", "behind", "x floor, large cases"]
    yield "\n" + header(cells)
    for name in dict.fromkeys(map(key, results)):
        own = [result for result in results if key(result) == name]
        speedups = [speedup for result in own if (speedup := result.speedup())]
        cells = [
            name,
            str(len(own)),
            mean(map(over_eager, own)),
            mean(speedups),
            ratio(min(speedups, default=None)),
        ]
        yield line([*cells, str(sum(map(is_behind, own))), mean(r.floors for r in own if is_large(r))])


def troubles(results: list[Result]) -> Iterator[str]:
    notes: dict[str, list[str]] = {}
    for result in results:
        for timing in result.timings:
            if trouble := timing.error or timing.differs:
                notes.setdefault(
                    f"{timing.peer} ({timing.form.partition(',')[0]}): {trouble[:160]}", []
                ).append(result.row.label)
    if notes:
        yield "\n## Forms that failed, or whose output differs from Foveal's\n"
        yield from (f"- {note} [{' '.join(dict.fromkeys(labels))}]" for note, labels in notes.items())
    if failed := [result for result in results if result.error]:
        yield "\n## Foveal failed\n"
        yield from (entry(result, result.error) for result in failed)


def against_peers(results: list[Result], count: int) -> Iterator[str]:
    def slowness(result: Result) -> float | None:
        speedup = result.speedup()
        return speedup and 1 / speedup

    yield from worst(
        "Furthest from the best peer",
        results,
        slowness,
        "the peer's time",
        max(count, sum(map(is_behind, results))),
    )
    yield from worst(
        "Furthest from the floor", list(filter(is_large, results)), lambda r: r.floors, "floor", count
    )
    yield from troubles(results)
    yield from summary(results, "family", family)
    yield from summary(sorted(results, key=lambda result: total_bytes(result.row)), "size", size_class)
    with_peer = [result for result in results if result.speedup()]
    with_room = list(filter(has_room, with_peer))
    checked = sum("check" in result.report for result in results)
    compared = sum(result.row.compared for result in with_peer)
    compiled = sum(bool(result.fastest("compiled")) for result in results)
    failed, behind = sum(bool(result.error) for result in results), sum(map(is_behind, results))
    yield f"\n{len(results)} cases: {failed} failed, {checked} checked, {len(with_peer)} with a peer,"
    yield f"{compared} with the peers' outputs compared, and {compiled} with torch.compile.\n"
    yield f"- More than 10% slower than the best peer: {behind} (goal: none)"
    yield f"- Geometric mean over PyTorch eager: {mean(map(over_eager, results))} (goal: 3)"
    yield (
        f"- Geometric mean over the best peer, in the {len(with_room)} cases where that takes more than "
        f"twice the floor: {mean(result.speedup() for result in with_room)} (goal: 2)"
    )


def against_tuned(results: list[Result], count: int) -> Iterator[str]:
    def gap(result: Result) -> float | None:
        return result.seconds / result.tuned_seconds if result.seconds and result.tuned_seconds else None

    wide = sum((gap(result) or 0) > TUNING_GAP for result in results)
    yield from worst("Default time over tuned time", results, gap, "the tuned time", max(count, wide))
    yield from troubles(results)
    yield f"\n- More than 15% slower than tuned: {wide} of {len(results)}"
    yield f"- Geometric mean: {mean(map(gap, results))}"
