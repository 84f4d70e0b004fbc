"""Draws the figures that the benchmarks have kept, each in a panel of its own."""

import argparse
import pathlib
import textwrap
from typing import Any

from matplotlib import figure as sheets

import figures
from figures import OURS, Figure

COLUMNS = 3
INK, OWN, PEER, FLOOR, TARGET = "#222222", "#d9480f", "#8a94a0", "#d0d5db", "#1c7ed6"


def bound(figure: Figure) -> float | None:
    """The strictest target, in the figure's unit."""
    ratio = figure.ratio()
    relative = figure.median() / ratio * figure.most_ratio if ratio and figure.most_ratio else None
    return min((each for each in (figure.most, relative) if each is not None), default=None)


def draw(axes: Any, figure: Figure) -> None:
    for row, (name, values) in enumerate(figure.runs.items()):
        colour = OWN if name == OURS else FLOOR if name in figure.floors else PEER
        axes.barh(row, figure.median(name), 0.45, color=colour)
        axes.hlines(row, min(values), max(values), color=INK, linewidth=1)
        label = f"{name}: {figures.number(figure.median(name))}"
        place = axes.get_yaxis_transform()
        axes.text(0, row - 0.28, label, transform=place, va="bottom", size=8, color=INK)
    if (target := bound(figure)) is not None:
        axes.axvline(target, color=TARGET, linestyle="--", linewidth=1, zorder=0)
    verdicts = [met for _, met in figure.verdicts()]
    missed = "" if all(verdicts) else " (a target is missed)"
    axes.set_title(textwrap.fill(figure.work + missed, 48), loc="left", size=9, weight="bold")
    axes.set_xlabel(figure.unit, size=8)
    axes.set_ylim(len(figure.runs) - 0.5, -0.8)
    axes.set_yticks([])
    axes.tick_params(labelsize=7)
    axes.spines[["top", "right", "left"]].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=pathlib.Path)
    parser.add_argument("picture", type=pathlib.Path, help="its extension gives the format")
    options = parser.parse_args()
    shown = [each for each in figures.load(options.results) if len(each.runs) > 1]
    rows = [shown[at : at + COLUMNS] for at in range(0, len(shown), COLUMNS)]
    if not rows:
        raise SystemExit("there is no comparison to draw")
    heights = [0.1 + 0.4 * max(len(figure.runs) for figure in row) for row in rows]
    sheet = sheets.Figure((4.2 * COLUMNS, sum(heights) + 0.8 * len(rows)), layout="constrained")
    grid = sheet.add_gridspec(len(rows), COLUMNS, height_ratios=heights)
    sheet.suptitle(
        "Shorter is better. Bars are medians, lines ranges, and dashes targets.", size=10
    )
    for place, figure in enumerate(shown):
        draw(sheet.add_subplot(grid[place]), figure)
    sheet.savefig(options.picture, dpi=100)
    print(f"The plot is {options.picture}")


if __name__ == "__main__":
    main()
