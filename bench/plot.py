"""Draws the plots of the docs from the JSON that compare.py writes. Needs matplotlib and pyyaml."""

import argparse
import itertools
import re
import sys
from pathlib import Path
from typing import Any

import matplotlib
import table
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from rows import Result, load_results

# Okabe and Ito's colours, which are told apart with any colour vision.
COLORS = {"Foveal": "#0072b2", "PyTorch": "#e69f00", "compiled": "#d55e00", "torchvision": "#cc79a7"}
OTHERS = {"OpenCV": "#009e73", "NPP": "#009e73", "OpenCV blob": "#56b4e9", "CV-CUDA": "#56b4e9"}
NAMES = {"PyTorch": "PyTorch eager", "compiled": "torch.compile"}
COPY = "a large copy"
GREY = "#555555"

STYLE: dict[str, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
STYLE |= {"legend.frameon": False, "svg.fonttype": "none", "svg.hashsalt": "foveal"}


def times(result: Result) -> dict[str, float]:
    """Foveal's, and that of each peer's fastest form."""
    best = (result.fastest(peer) for peer in dict.fromkeys(timing.peer for timing in result.timings))
    seconds = {"Foveal": result.seconds} | {timing.peer: timing.seconds for timing in best if timing}
    return {name: value for name, value in seconds.items() if value}


def color(name: str) -> str:
    return (COLORS | OTHERS).get(name, "#000000")


def legend_entries(figure: Figure) -> tuple[list[Any], list[str]]:
    handles = {}
    for axes in figure.axes:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            handles[NAMES.get(label, label)] = handle
    labels = sorted(handles, key=lambda label: label == COPY)
    return [handles[label] for label in labels], labels


def bandwidth(results: list[Result]) -> Figure:
    """A peer is credited with the bytes of Foveal's input and output, whatever it moves."""
    figure = Figure((9, 5.6), layout="constrained")
    panels = figure.subplots(2, 3, sharey=True).flatten()
    for axes, (job, members) in zip(
        panels, itertools.groupby(results, lambda own: own.row.job), strict=False
    ):
        group = list(members)
        row, boxes = group[-1].row, job == "xyxy2xywh"
        for name in dict.fromkeys(name for result in group for name in times(result)):
            timed = [result for result in group if name in times(result)]
            sizes = [result.row.shape[0] if boxes else result.report["bytes"] for result in timed]
            rates = [result.report["bytes"] / times(result)[name] / 1e9 for result in timed]
            look = {"linewidth": 2.4, "zorder": 3} if name == "Foveal" else {"linewidth": 1.1}
            axes.plot(sizes, rates, color=color(name), label=name, **look)
        axes.axhline(group[0].report["copy_bytes_per_second"] / 1e9, color=GREY, linestyle=":", label=COPY)
        axes.set(xscale="log", yscale="log", title=f"{job}, {row.dtype} {row.layout}".strip())
        if boxes:
            axes.set_xticks([2**power for power in (4, 10, 16, 23)], ["2⁴", "2¹⁰", "2¹⁶", "2²³"])
        else:
            axes.set_xticks([2**16, 2**20, 2**24, 2**28], ["64 KiB", "1 MiB", "16 MiB", "256 MiB"])
        axes.set_xlabel("boxes" if boxes else "input and output")
        axes.yaxis.set_major_formatter("{x:g}")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_minor_locator(NullLocator())
        axes.grid(axis="y", color="#e5e5e5")
    for axes in panels[::3]:
        axes.set_ylabel("GB/s")
    panels[-1].axis("off")
    panels[-1].legend(*legend_entries(figure), loc="center")
    return figure


def pipelines(results: list[Result]) -> Figure:
    """The first row of each pipeline, and the ragged ones. Each has a scale of its own, from zero."""
    chosen: dict[tuple[str, bool], Result] = {}
    for result in results:
        chosen.setdefault((result.row.job, result.row.ragged), result)
    rows, most_bars = (len(chosen) + 1) // 2, max(len(times(result)) for result in chosen.values())
    figure = Figure((9, 0.4 + (0.3 + 0.2 * most_bars) * rows), layout="constrained")
    for number, result in enumerate(chosen.values()):
        axes, row = figure.add_subplot(rows, 2, number + 1), result.row
        seconds = dict(sorted(times(result).items(), key=lambda entry: entry[1]))
        own = seconds["Foveal"]
        bars = axes.barh(
            [NAMES.get(name, name) for name in seconds], seconds.values(), color=list(map(color, seconds))
        )
        labels = [
            table.duration(value) + (f", {value / own:.1f} x" if name != "Foveal" else "")
            for name, value in seconds.items()
        ]
        axes.bar_label(bars, labels, padding=3)
        axes.set(xlim=(0, 1.45 * max(seconds.values())), ylim=(most_bars - 0.5, -0.5), xticks=[])
        axes.set_title(
            f"{row.stem}, {row.dtype} {row.dimensions}{', ragged' * row.ragged}", loc="left", weight="bold"
        )
        axes.spines[["bottom", "left"]].set_visible(False)
        axes.tick_params(length=0)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", choices=["bandwidth", "pipelines"], help="bandwidth needs compare.py --sizes")
    parser.add_argument("json", type=Path, help="from compare.py --json")
    parser.add_argument("picture", type=Path, help="the .svg or .png file to write")
    arguments = parser.parse_args()
    if not arguments.json.is_file():
        parser.error(f"there is no file {arguments.json}")
    results, facts = load_results(arguments.json)
    by_size = arguments.plot == "bandwidth"
    wanted = [
        result
        for result in results
        if result.seconds and result.fastest() and (by_size or result.row.job.endswith(".yaml"))
    ]
    if not wanted or facts["sizes"] != by_size:
        sys.exit(f"{arguments.json} has no rows for this plot; only `bandwidth` takes a run with --sizes")
    with matplotlib.rc_context(STYLE):
        figure = bandwidth(wanted) if by_size else pipelines(wanted)
        subject = (
            "Bandwidth against size; higher is better" if by_size else "Time of a batch; shorter is better"
        )
        machine = re.split("[:,]", table.hardware(facts["foveal"]))[0]
        figure.suptitle(f"{subject}. On {machine}.")
        arguments.picture.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(arguments.picture, metadata={"Date": None})


if __name__ == "__main__":
    main()
