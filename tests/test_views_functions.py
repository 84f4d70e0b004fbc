"""The top table, callers and callees, and flame graphs that are inverted or cut."""

import itertools
import random

import pytest

from support import views
from support.collector import Collector
from support.snapshots import SECOND, Sample, Snapshot
from support.views import (
    CROWDED,
    RANGE,
    START,
    expected_paths,
    hour_of,
    names,
    paths,
    samples,
    sums,
)

collector, engine_flags = views.collector, views.engine_flags


def test_a_call_tree_counts_against_the_memory_of_its_query(tmp_path):
    """One deep stack is stored once, but each of the processes has its own nodes."""
    deep = [f"f{n}" for n in range(500)]
    crowd = [Sample(deep, CROWDED, f"p{n}", n, n) for n in range(1, 601)]
    crowd.append(Sample(["rare"], CROWDED))
    with Collector(tmp_path, "--query-memory", "16MiB") as small:
        small.store(Snapshot(CROWDED, CROWDED + SECOND, crowd))
        reply = small.request("/api/v1/inverted", **hour_of(CROWDED))
        assert reply.status == 422 and "--query-memory" in reply.text
        calls = small.api("calls", function="rare", **hour_of(CROWDED))
    assert calls["function"]["total"] * len(crowd) == calls["total"]


def test_the_top_table_counts_recursion_once(collector):
    reply = collector.api("top", **RANGE)
    own = sums(lambda s: names(s)[-1:])
    expected = [(own.get(name, 0), total, name) for name, total in sums(names).items()]
    rows = [(row["self"], row["total"], row["name"]) for row in reply["functions"]]
    assert rows == sorted(expected, reverse=True)
    assert {row["name"]: row["total"] for row in reply["processes"]} == sums(lambda s: [s.process])

    reply = collector.api("top", **RANGE, sort="total", match="F", limit=2)
    ranked = sorted((total, name) for _, total, name in expected if "f" in name)
    assert [(row["total"], row["name"]) for row in reply["functions"]] == ranked[:-3:-1]
    assert (reply["more_functions"], reply["more_processes"]) == (3, 3)


@pytest.mark.parametrize("function", ["f1", "main"])
def test_callers_and_callees(collector, function):
    reply = collector.api("calls", **RANGE, function=function, max_nodes=100_000)
    chosen = [s for s in samples() if function in s.names]

    def whole(s):
        return [s.process, *names(s)]

    def calls(s):
        return [pair for pair in itertools.pairwise(whole(s)) if pair[0] != pair[1]]

    assert reply["function"] == {
        "name": function,
        "kind": "native",
        "total": sum(s.weight for s in chosen),
        "self": sum(s.weight for s in chosen if s.names[-1] == function),
        "recursive": sum(s.weight for s in chosen if s.names.count(function) > 1),
    }
    for key, own in ("callers", 1), ("callees", 0):
        totals = {pair[1 - own]: n for pair, n in sums(calls).items() if pair[own] == function}
        assert {row["name"]: row["total"] for row in reply[key]} == totals
        assert [row["total"] for row in reply[key]] == sorted(totals.values(), reverse=True)
    assert paths(reply["caller_tree"]) == expected_paths(
        lambda s: whole(s)[whole(s).index(function) :: -1], chosen
    )
    assert paths(reply["callee_tree"]) == expected_paths(
        lambda s: whole(s)[whole(s).index(function) :], chosen
    )


def test_a_process_is_not_a_function(collector):
    reply = collector.api("calls", **RANGE, function="nginx")
    assert (reply["function"]["total"], reply["callers"], reply["callees"]) == (0, [], [])
    assert "caller_tree" not in reply


def test_the_inverted_graph_keeps_the_widest_nodes(collector):
    expected = expected_paths(
        lambda s: ["all", *names(s)[::-1], s.process, f"host={s.labels['host']}"], samples()
    )
    whole = collector.api("inverted", **RANGE, group_by="host")
    assert (paths(whole), whole["hidden_nodes"]) == (expected, 0)
    assert list(paths(whole)) == sorted(expected)

    part = collector.api("inverted", **RANGE, group_by="host", max_nodes=40)
    shown = paths(part)
    assert len(shown) == 40 and shown.items() <= expected.items()
    assert min(shown.values())[0] >= max(v for k, v in expected.items() if k not in shown)[0]
    assert part["hidden_nodes"] == sum(k not in shown and k[:-1] in shown for k in expected)


@pytest.mark.slow
def test_a_search_on_several_threads_finds_the_widest_nodes(tmp_path, engine_flags):
    dice = random.Random(3)
    made = [Snapshot(START, START + SECOND, labels={"host": f"h{n}"}) for n in range(20)]
    for snapshot, _ in itertools.product(made, range(5000)):
        frames = [f"f{dice.randrange(25)}" for _ in range(3)]
        weight = dice.randrange(1, 4)
        snapshot.samples.append(Sample(frames, START, f"p{dice.randrange(30)}", weight=weight))
    flags = engine_flags and [*engine_flags, "--clickhouse-database", "wide"]
    with Collector(tmp_path, *flags) as wide:
        wide.store(*made)
        first, second = (wide.api("flamegraph", since=START, max_nodes=5000) for _ in range(2))
    chosen = [sample for snapshot in made for sample in snapshot.samples]
    whole = expected_paths(lambda s: ["all", s.process, *s.frames], chosen)
    least = sorted(total for total, _ in whole.values())[-5001]
    assert paths(first) == {path: both for path, both in whole.items() if both[0] > least}
    assert first == second
