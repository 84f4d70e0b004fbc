"""Manual pages and completions, which are written from the programs' --help."""

import re
import shutil

import pytest

from support.deployment import VERSION
from support.programs import BUILD, ROOT, perfsnap, run

PROGRAMS = ["perfsnap", "perfsnap-hook", "perfsnap-agent", "perfsnap-collector"]


@pytest.fixture(scope="module")
def share(tmp_path_factory):
    folder = tmp_path_factory.mktemp("share")
    for name in PROGRAMS:
        run(ROOT / "scripts/manual/write.sh", BUILD / "bin" / name, folder / name)
    return folder


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_program_gives_its_version(name):
    assert run(BUILD / "bin" / name, "--version").stdout == f"{name} {VERSION}\n"


def test_every_command_has_a_page(share):
    commands = re.findall(r"^  (\w+)  ", perfsnap("--help").stdout, re.M)
    pages = {path.stem for path in (share / "perfsnap").glob("*.1")}
    assert pages == {"perfsnap"} | {f"perfsnap-{command}" for command in commands}


@pytest.mark.skipif(not shutil.which("groff"), reason="groff is not installed")
@pytest.mark.parametrize(
    "page, argv",
    [
        ("perfsnap/perfsnap-record.1", ["perfsnap", "record"]),
        ("perfsnap-agent/perfsnap-agent.8", ["perfsnap-agent"]),
    ],
)
def test_a_page_says_all_that_help_does(share, page, argv):
    shown = run("groff", "-man", "-Tascii", "-P-cbou", "-rLL=1000n", "-ww", share / page)
    assert shown.stderr == ""
    words = iter(shown.stdout.split())
    said = run(BUILD / "bin" / argv[0], *argv[1:], "--help").stdout.split()[1:]
    assert [word for word in said if word not in words] == []  # In order, since it is an iterator.


@pytest.mark.parametrize(
    "typed, offered",
    [
        ("perfsnap con", ["convert"]),
        ("perfsnap record --stack", ["--stacks", "--stack-size"]),
        ("perfsnap record --stacks ", ["auto", "dwarf", "fp"]),
        ("perfsnap record --stacks = d", ["dwarf"]),
        ("perfsnap convert -f sp", ["speedscope"]),
        ("perfsnap convert a", ["a b.snap", "area"]),
        ("perfsnap hook st", ["start", "stop"]),
        ("perfsnap-agent --state-dir a", ["area"]),
        ("perfsnap-agent --interval ", []),
        ("perfsnap-collector --log-format ", ["text", "json"]),
    ],
)
def test_bash_completes(share, tmp_path, typed, offered):
    (tmp_path / "a b.snap").touch()
    (tmp_path / "area").mkdir()
    words = typed.split(" ")
    script = """source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        read -r _ _ handler _ < <(complete -p "$1") && $handler; printf '%s\n' "${COMPREPLY[@]}" """
    done = run("bash", "-c", script, share / words[0] / "bash", *words, cwd=tmp_path)
    assert sorted(filter(None, done.stdout.splitlines())) == sorted(offered)
