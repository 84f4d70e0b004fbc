"""The commands that show the routes of docs/api-views.md."""

import html.parser
import json
import re
from xml.etree import ElementTree

import pytest

from support import views
from support.programs import perfsnap
from support.snapshots import SECOND, Sample, Snapshot, encode
from support.views import (
    BUSY,
    CLEANED,
    FLAGS,
    HOSTILE,
    NASTY,
    RANGE,
    SPANNED,
    START,
    flags_of,
    samples,
    sums,
    top,
    workload,
)

collector, engine_flags = views.collector, views.engine_flags


@pytest.mark.parametrize(
    "command, route, parameters",
    [
        ("top --value period", "top", {}),
        ("top --value period --sort total --match f", "top", {"sort": "total", "match": "f"}),
        ("query --value samples --group-by host", "top", {"value": "samples", "group_by": "host"}),
        ("top --value period --calls f2", "calls", {"function": "f2"}),
        ("top --overview", "overview", {"compare": "true"}),
        ("top --overview --group-by pid", "overview", {"compare": "true", "group_by": "pid"}),
        ("query --labels --prefix p", "labels", {"prefix": "p"}),
        ("query --label-values process", "label-values", {"label": "process"}),
        ("query --spans", "spans", {}),
    ],
)
def test_commands_give_what_the_api_does(collector, command, route, parameters):
    flags = ["--collector", collector.url, "host=a", *FLAGS, "--rows", "3", "--json"]
    done = perfsnap(*command.split(), *flags)
    expected = collector.api(route, **RANGE, select="host=a", limit=3, **parameters)
    assert json.loads(done.stdout) == expected
    assert "perf was restarted" in done.stderr and "lost_records 3" in done.stderr


def test_the_tables_in_a_terminal(collector):
    lines = top(collector, "--overview", "--rows", "2", *FLAGS).stdout.splitlines()
    assert lines[2].split() == ["CORES", "SHARE", "CHANGE", "TREND", "WORKLOAD"]
    now = sums(lambda s: ["all", workload(s)])
    before = sums(lambda s: [workload(s)], samples(START, RANGE["since"]))
    assert lines[3].split()[:3] == [
        f"{now['web'] / 28e9:.2f}",
        f"{now['web'] / now['all']:.1%}",
        f"{now['web'] / 28 / (before['web'] / 30) - 1:+.0%}",
    ]
    assert re.search(" [▁-█]{20}  web$", lines[3]) and "█" in lines[3]
    assert len(lines) == 6 and lines[5].endswith("  and 2 more")
    lines = top(collector, "--overview", *flags_of(BUSY)).stdout.splitlines()
    assert lines[3].endswith("100.0%          ▅█▁▁▁▁▁▁              app")

    assert collector.query("--label-values", "service", *FLAGS).stdout == "web\ndb\n"
    lines = collector.query("--spans", *flags_of(SPANNED)).stdout.splitlines()
    assert lines[3].split() == ["2026-01-01T02:00:08.000Z", "5s", "a", "q1"]
    done = collector.query("--spans", *FLAGS)
    assert done.stdout == "" and "no spans" in done.stderr


def test_callers_and_callees_in_a_file():
    folded = "app;main;parse;copy 3\napp;main;parse;item;parse 2\napp;idle 5\n"
    lines = perfsnap("top", "-", "--calls", "parse", input=folded).stdout.splitlines()
    assert [" ".join(line.split()) for line in lines[1:] if line] == [
        "SELF TOTAL FUNCTION",
        "20.0% 2 50.0% 5 parse (recursive)",
        "TOTAL CALLER",
        "50.0% 5 main",
        "20.0% 2 item",
        "TOTAL CALLEE",
        "30.0% 3 copy",
        "20.0% 2 item",
    ]
    done = perfsnap("top", "-", "--calls", "Pars", input=folded, status=1)
    assert 'no sample has the function "Pars"; did you mean "parse"?' in done.stderr


@pytest.mark.parametrize(
    "command, cause",
    [
        ("top --overview --spikes", "only one of"),
        ("top --overview --gpu idle", "--gpu does not go with --overview"),
        ("top --calls f --match f", "only for the table of functions"),
        ("query --labels --spans", "only one of"),
        ("query --prefix a", "--prefix needs"),
        ("query --spans --event cycles", "--event does not go with --spans"),
        ("query --json -f svg", "no other format"),
    ],
)
def test_flags_that_do_not_go_together(collector, command, cause):
    assert cause in perfsnap(*command.split(), "--collector", collector.url, status=2).stderr


@pytest.mark.parametrize(
    "command",
    [
        ["top"],
        ["top", "--calls", CLEANED],
        ["top", "--overview"],
        ["query", "--labels"],
        ["query", "--label-values", "service"],
        ["query", "--spans"],
    ],
)
def test_hostile_names_stay_text_in_a_terminal(collector, command):
    done = perfsnap(*command, "--collector", collector.url, *flags_of(HOSTILE))
    assert CLEANED in done.stdout and CLEANED in done.stderr
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028]", done.stdout + done.stderr)


def test_hostile_names_stay_text_in_svg_and_html(collector, tmp_path):
    class Tags(html.parser.HTMLParser):
        def handle_starttag(self, tag, attributes):
            found.append((tag, sorted(name for name, _ in attributes)))

    plain = tmp_path / "plain.snap"
    plain.write_bytes(encode(Snapshot(START, START + SECOND, [Sample(["a", "b", "c"])])))
    flags = [*flags_of(HOSTILE), "--group-by", "service", "--title", NASTY]
    svg = ElementTree.fromstring(collector.query("-f", "svg", *flags).stdout)
    assert sum(CLEANED in text for text in svg.itertext()) >= 6
    assert not any("img" in node.tag or "onerror" in node.attrib for node in svg.iter())

    found = []
    Tags().feed(perfsnap("convert", plain, "-f", "html").stdout)
    usual, found = found, []
    Tags().feed(collector.query("-f", "html", *flags).stdout)
    assert found == usual
