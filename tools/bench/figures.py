"""A side-by-side figure: how it is taken, judged, printed and kept for the plot."""

import dataclasses
import json
import os
import pathlib
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")
OURS = "perfsnap"
RESULTS = "BENCH_RESULTS"  # Names a file to which each figure is added, as a line of JSON.


@dataclasses.dataclass
class Figure:
    """Less is better."""

    work: str
    unit: str
    runs: dict[str, list[float]]  # By program. OURS is one of them.
    most_ratio: float | None = None  # Target: our median over the best peer's.
    most: float | None = None  # Target: our median.
    floors: list[str] = dataclasses.field(default_factory=list)  # Programs that are not peers.
    absent: dict[str, str] = dataclasses.field(default_factory=dict)  # Peers not run, and why.
    sure: bool = False  # The runs are an interval of confidence, which must all be within `most`.

    def median(self, program: str = OURS) -> float:
        return statistics.median(self.runs[program])

    def ratio(self) -> float | None:
        peers = [self.median(p) for p in self.runs if p != OURS and p not in self.floors]
        best: float = min(peers, default=0)
        return self.median() / best if best else None

    def verdicts(self) -> list[tuple[str, bool]]:
        """Each target that could be judged, and whether it is met."""
        found = []
        ratio = self.ratio()
        if self.most_ratio is not None and ratio is not None:
            text = f"{ratio:.2f} of the best peer's, for a target of {self.most_ratio:.2f}"
            found.append((text, ratio <= self.most_ratio))
        if self.most is not None:
            value = max(self.runs[OURS]) if self.sure else self.median()
            text = f"{'up to ' * self.sure}{number(value)}, for a target of {number(self.most)}"
            found.append((text, value <= self.most))
        return found


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def spread(values: Sequence[float]) -> str:
    middle = number(statistics.median(values))
    return f"{middle} ({number(min(values))} to {number(max(values))})" if values[1:] else middle


def interleave(programs: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    """Runs each program once a round. A different one goes first each time."""
    names = list(programs)
    results: dict[str, list[T]] = {name: [] for name in names}
    for turn in range(rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            results[name].append(programs[name]())
    return results


def report(figure: Figure) -> bool:
    """Prints and keeps the figure, and returns whether it meets its targets."""
    lines = [f"{figure.work}, in {figure.unit}"]
    lines += [f"  {name:<40}{spread(values)}" for name, values in figure.runs.items()]
    lines += [f"  {name:<40}not run: {why}" for name, why in figure.absent.items()]
    lines += [f"  {'met' if met else 'MISSED'}: {text}" for text, met in figure.verdicts()]
    print("\n".join(lines), flush=True)
    if RESULTS in os.environ:
        with open(os.environ[RESULTS], "a") as file:
            print(json.dumps(dataclasses.asdict(figure)), file=file)
    return all(met for _, met in figure.verdicts())


def load(path: pathlib.Path) -> list[Figure]:
    return [Figure(**json.loads(line)) for line in path.read_text().splitlines()]
