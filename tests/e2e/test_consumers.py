"""Each output in the program that it is for: go tool pprof, OpenTelemetry's schema, Chromium."""

import collections
import gzip
import json
import re
import xml.etree.ElementTree as ET

import pytest
from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2
from playwright.sync_api import expect

from support import snapshots
from support.names import DEBIANS_GO
from support.programs import CORPUS, needs_corpus, parse_folded, perfsnap, run
from support.snapshots import MS, SECOND, Frame, Sample, Series, Snapshot

T0 = 1_767_323_040 * SECOND
ODD_NAMES = {  # As given, and as people should see them.
    "a;b": "a;b",
    "two\nlines\x1b[2J": "two lines [2J",
    "[ET_NET 0]": "[ET_NET 0]",
    "#hash": "#hash",
    "世界 \ufffe": "世界 \ufffe",
    "say \"hi\" \\ 'x' &amp; %s": "say \"hi\" \\ 'x' &amp; %s",
    "</script><script>throw 1</script><!--": "</script><script>throw 1</script><!--",
    "]]></title><img src=x onerror='throw 1'>": "]]></title><img src=x onerror='throw 1'>",
}


def shop():
    """6 s of parse, 3 s in the kernel and 1 s in a library without symbols; one wait."""
    app = {"module": "/usr/bin/shop", "build_id": "0123abcd", "file": "shop.c"}
    main = Frame("main", address=0x1100, line=5, **app)
    parse = Frame("parse", address=0x1200, line=20, **app)
    scan = Frame("scan", address=0x1200, line=31, flags=1, **app)
    read = Frame("vfs_read", "[kernel]", address=0xFFFFFFFF81000010, kind=1)
    unnamed = Frame(module="/lib/libz.so.1", address=0x2A00)
    stacks = [[main, parse, scan]] * 600 + [[main, read]] * 300 + [[main, unnamed]] * 100
    who = ("shop", 41, 42, "worker", {"pod": "shop-1"})
    samples = [Sample(frames, T0 + n * 10 * MS, *who) for n, frames in enumerate(stacks)]
    samples.append(Sample([main], T0, *who, "off_cpu", 7 * MS))
    busy = Series("gpu_utilization", "percent", {"gpu": "0"}, [(T0, 10), (T0 + 9 * SECOND, 90)])
    return Snapshot(T0, T0 + 10 * SECOND, samples, {"host": "web1"}, series=[busy])


def odd():
    """Each odd name is a process, and the one frame of that process's one sample."""
    text = list(ODD_NAMES)[-2]
    samples = [Sample([name], T0 + SECOND, name) for name in ODD_NAMES]
    series = [Series(text, text, {text: text, "gpu": text}, [(T0, 1)])]
    return Snapshot(T0, T0 + 2 * SECOND, samples, {"host": text}, series=series, notices=[text])


@pytest.fixture
def convert(tmp_path):
    def to(name, snapshot, *flags):
        data = snapshots.encode(snapshot)
        perfsnap("convert", "-", "-o", tmp_path / name, *flags, input=data, text=False)
        return tmp_path / name

    return to


def go_pprof(path, *flags):
    return run(DEBIANS_GO, "tool", "pprof", "-symbolize=none", *flags, path).stdout


def go_traces(path, *flags):
    """Each stack as go tool pprof shows it, outermost first, with its value."""
    stacks = collections.Counter()
    for block in re.split(r"-+\+-+\n", go_pprof(path, "-traces", *flags))[1:-1]:
        lines = [line for line in block.split("\n")[:-1] if not re.match(r" *\w+:  ", line)]
        value, lines[0] = re.match(r" *(-?\d+)\S*   (.*)", lines[0]).groups()
        stacks[tuple(line.strip() for line in reversed(lines))] += int(value)
    return {stack: value for stack, value in stacks.items() if value}


def test_go_reads_our_pprof(convert):
    path = convert("a.pb.gz", shop())
    assert go_traces(path, "-sample_index=samples", "-lines") == {
        ("main shop.c:5", "parse shop.c:20", "scan shop.c:31 (inline)"): 600,
        ("main shop.c:5", "vfs_read"): 300,
        ("main shop.c:5", "[libz.so.1]"): 100,
    }
    assert "Duration: 10s, Total samples = 10s" in go_pprof(path, "-top")
    assert go_traces(path, "-sample_index=off_cpu", "-unit=ms") == {("main",): 7}
    labels = dict(re.findall(r"(\w+): Total.*\n.*: (.*)", go_pprof(path, "-tags")))
    assert labels == {"host": "web1", "pod": "shop-1", "process": "shop", "thread": "worker"} | {
        "pid": "41",
        "tid": "42",
    }
    assert "/usr/bin/shop 0123abcd" in go_pprof(path, "-raw")


def test_go_takes_the_program_for_the_main_binary(convert):
    snapshot = shop()
    snapshot.samples = snapshot.samples[600:]  # The first is now in the kernel.
    assert go_pprof(convert("a.pb.gz", snapshot), "-top").startswith("File: shop\n")


def test_we_read_what_go_writes(convert, tmp_path):
    ours, theirs = convert("a.pb.gz", shop()), tmp_path / "merged"
    go_pprof(ours, "-proto", f"-output={theirs}", ours)
    theirs.write_bytes(gzip.decompress(theirs.read_bytes()))
    assert parse_folded(perfsnap("convert", theirs).stdout) == {
        ("shop", "main", "parse", "scan"): 1200,
        ("shop", "main", "vfs_read_[k]"): 600,
        ("shop", "main", "libz.so.1+0x2a00"): 200,
    }


@needs_corpus
@pytest.mark.parametrize(
    ("name", "column"),
    [("go-cpu", "cpu"), ("go-labels", "samples"), ("go-heap-delta-negative", "inuse_space")],
)
def test_go_sees_the_same_stacks_after_a_public_file_has_been_through_us(tmp_path, name, column):
    original = CORPUS / f"pprof/{name}.pb.gz"
    perfsnap("convert", original, "-o", tmp_path / "a.pb.gz")
    flags = (f"-sample_index={column}", "-lines", "-unit=B" if "heap" in name else "-unit=ns")
    expected = go_traces(original, *flags)
    assert expected and go_traces(tmp_path / "a.pb.gz", *flags) == expected


def read_otlp(path):
    """A Counter of (resource's attributes, type, frames), after checking the schema's rules."""
    request = profiles_service_pb2.ExportProfilesServiceRequest.FromString(path.read_bytes())
    request.DiscardUnknownFields()
    assert request.ByteSize() == path.stat().st_size
    tables, text = request.dictionary, request.dictionary.string_table
    for name in ("mapping", "location", "function", "attribute", "stack"):
        assert not getattr(tables, f"{name}_table")[0].ByteSize(), name
    assert text[0] == "" and not any(tables.link_table[0].trace_id)

    def names(location):
        functions = [tables.function_table[line.function_index] for line in location.lines]
        path = text[tables.mapping_table[location.mapping_index].filename_strindex]
        return [text[f.name_strindex] for f in functions] or [f"{path}@{location.address:x}"]

    found = collections.Counter()
    for resource in request.resource_profiles:
        owner = {
            a.key: a.value.string_value or a.value.int_value for a in resource.resource.attributes
        }
        for profile in resource.scope_profiles[0].profiles:
            column = profile.sample_type
            kind = f"{text[column.type_strindex]}/{text[column.unit_strindex]}"
            assert profile.time_unix_nano == T0 and profile.period == 10 * MS
            for sample in profile.samples:
                stack = tables.stack_table[sample.stack_index].location_indices
                frames = [name for at in stack for name in names(tables.location_table[at])]
                (value,) = sample.values
                found[(frozenset(owner.items()), kind, *reversed(frames))] += value
    return found


def test_opentelemetry_reads_our_otlp(convert):
    process = {"process.executable.name": "shop", "process.pid": 41}
    owner = frozenset((process | {"host.name": "web1", "k8s.pod.name": "shop-1"}).items())
    assert read_otlp(convert("a.otlp", shop())) == {
        (owner, "samples/count", "main", "parse", "scan"): 600,
        (owner, "samples/count", "main", "vfs_read"): 300,
        (owner, "samples/count", "main", "/lib/libz.so.1@2a00"): 100,
        (owner, "off_cpu/nanoseconds", "main"): 7 * MS,
    }


def read_speedscope(path):
    document = json.loads(path.read_text())
    (profile,) = document["profiles"]
    assert profile["type"] == "sampled" and profile["endValue"] == sum(profile["weights"])
    names = [frame["name"] for frame in document["shared"]["frames"]]
    stacks = (tuple(names[at] for at in stack) for stack in profile["samples"])
    return dict(zip(stacks, profile["weights"], strict=True))


def test_speedscopes_file_holds_what_folded_text_does(convert):
    flags = ("--value", "period", "--group-by", "pod")
    expected = parse_folded(convert("a.folded", shop(), *flags).read_text())
    assert len(expected) == 3 and read_speedscope(convert("a.json", shop(), *flags)) == expected


def test_an_odd_name_stays_one_frame(convert):
    names = list(ODD_NAMES.values())
    assert read_speedscope(convert("a.json", odd())) == {(name, name): 1 for name in names}
    assert {key[2:] for key in read_otlp(convert("a.otlp", odd()))} == {(name,) for name in names}
    traces = go_traces(convert("a.pb.gz", odd()), "-sample_index=samples")
    assert traces == {(name,): 1 for name in names}

    spelled = [name.replace(";", ":") for name in names]
    assert parse_folded(convert("a.folded", odd()).read_text()) == {
        (re.sub("^#", r"\\#", name), name): 1 for name in spelled
    }
    rows = convert("a.top", odd()).read_text().split("FUNCTION\n")[1].splitlines()
    assert sorted(row.split(None, 4)[4] for row in rows) == sorted(names)

    titles = ET.parse(convert("a.svg", odd())).iterfind(".//{*}g/{*}title")
    legal_in_xml = [name.replace("\ufffe", "\ufffd") for name in names]
    assert sorted(t.text.split("\n")[0] for t in titles) == sorted(["all", *legal_in_xml * 2])


def svg_frame(opened, name):
    return opened.locator(
        "#frames > g", has=opened.locator("title", has_text=re.compile(f"^{name}"))
    ).locator("rect")


def test_the_svg_is_drawn_to_scale_and_zooms_and_searches(convert, page):
    page.goto(convert("a.svg", shop()).as_uri())
    whole = svg_frame(page, "all").bounding_box()["width"]
    assert svg_frame(page, "vfs_read").bounding_box()["width"] == pytest.approx(0.3 * whole, abs=1)
    page.once("dialog", lambda dialog: dialog.accept("S"))  # shop, and frames inside it.
    page.locator("#search").click()
    expect(page.locator("#search")).to_have_text("Search: S (100.0%)")
    page.once("dialog", lambda dialog: dialog.accept("libz"))
    page.locator("#search").click()
    expect(page.locator("#search")).to_have_text("Search: libz (10.0%)")
    svg_frame(page, "parse").click()
    expect(svg_frame(page, "vfs_read")).to_be_hidden()
    assert svg_frame(page, "scan").bounding_box()["width"] == pytest.approx(whole, abs=1)


def point_at(opened, selector, share, y):
    box = opened.locator(selector).bounding_box()
    opened.mouse.move(box["x"] + share * box["width"], box["y"] + y)


def describe_frame(opened, share, depth):
    point_at(opened, "#flame", share, 18 * depth + 9)
    return opened.locator("#details")


@pytest.mark.slow
def test_the_html_page_zooms_searches_and_cuts_time_without_a_network(convert, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    address = convert("a.html", shop()).as_uri()
    page.goto(address)
    expect(page.locator("#legend")).to_have_text("gpu=0")
    expect(describe_frame(page, 0.9, 3)).to_contain_text("vfs_read_[k]: 300 samples (30.0%)")
    page.mouse.down()
    page.mouse.up()
    expect(describe_frame(page, 0.1, 3)).to_contain_text("vfs_read_[k]")
    page.keyboard.press("Escape")
    expect(describe_frame(page, 0.05, 3)).to_contain_text("libz.so.1+0x2a00: 100 samples")

    page.locator("#search").fill("parse|scan")
    expect(page.locator("#matched")).to_have_text("Matched 600 samples (60.0%)")
    point_at(page, "#load", 0.1, 20)
    page.mouse.down()
    point_at(page, "#load", 0.5, 20)
    page.mouse.up()
    expect(page.locator("#matched")).to_have_text(
        re.compile(r"Matched (39\d|40\d) samples \(100.0%\)")
    )
    assert requests == [address]


def test_odd_names_stay_text_in_a_browser(convert, page):
    *_, markup, title = ODD_NAMES
    page.goto(convert("a.svg", odd(), "--title", title).as_uri())
    expect(page.locator("svg > text").first).to_have_text(title)
    assert page.locator("script").count() == 1 and not page.locator("img").count()

    page.goto(convert("a.html", odd(), "--title", title).as_uri())
    expect(page.locator("#title")).to_have_text(title)
    for selector in ("#summary", "#notes", "#counter", "#legend"):
        expect(page.locator(selector)).to_contain_text(markup)
    for at, name in enumerate(sorted(ODD_NAMES.values())):
        details = describe_frame(page, (at + 0.5) / len(ODD_NAMES), 2)
        expect(details).to_contain_text(f"{name}: 1 samples")
    assert page.locator("script").count() == 2 and not page.locator("img").count()


@pytest.mark.parametrize("name", ["a.svg", "a.html"])
def test_a_profile_without_samples_says_so(convert, page, name):
    page.goto(convert(name, Snapshot(T0, T0 + SECOND)).as_uri())
    expect(page.locator(":root")).to_contain_text("for 1s: 0 samples")
