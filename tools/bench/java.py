"""Prints the share of javac's Java stacks that reach their root with every method named."""

import argparse
import os
import pathlib
import subprocess
import sys
import tempfile

ROOT = pathlib.Path(__file__).resolve().parents[2]
TARGET = 0.97
MODES = ("record", "dwarf", "agent", "agent-exit")
WITH_TARGET = {"record", "agent"}  # The others show what a fixed copy, and an early exit, cost.
# It stays until its input ends.
COMPILER = """
class Compiler {
    public static void main(String[] arguments) throws Exception {
        System.out.println(com.sun.tools.javac.Main.compile(arguments));
        System.in.read();
    }
}"""
METHOD = """
    static Map<String, List<Integer>> group{n}(List<Integer> items) {{
        return items.stream().filter(x -> x > {n}).map(x -> x + 1)
            .collect(Collectors.groupingBy(x -> "key" + x));
    }}"""


def find_jdks() -> dict[str, pathlib.Path]:
    found = {}
    for javac in pathlib.Path("/usr/lib/jvm").glob("java-17-*/bin/javac"):
        found["17"] = javac
    for javac in sorted(ROOT.glob("build/runtimes/java*/bin/javac")):
        found[javac.parents[1].name.removeprefix("java")] = javac
    return found


def write_sources(folder: pathlib.Path, classes: int) -> list[str]:
    body = "".join(METHOD.format(n=n) for n in range(12))
    paths = [folder / f"Load{i}.java" for i in range(classes)]
    for path in paths:
        imports = "import java.util.*;\nimport java.util.stream.*;\n"
        path.write_text(f"{imports}class {path.stem} {{{body}\n}}\n")
    return [str(path) for path in paths]


def profile(programs: pathlib.Path, mode: str, command: list[str]) -> str:
    """Folded stacks of the command."""
    perfsnap, output = str(programs / "perfsnap"), ["-f", "folded", "--value", "samples"]
    if not mode.startswith("agent"):
        stacks = "dwarf" if mode == "dwarf" else "auto"
        argv = [perfsnap, "record", "--frequency", "499", "--stacks", stacks, *output]
        with tempfile.NamedTemporaryFile("r") as out:
            argv += ["-o", out.name, "--", *command]
            subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)
            return pathlib.Path(out.name).read_text()
    with tempfile.TemporaryDirectory() as state:
        argv = [str(programs / "perfsnap-agent"), "--state-dir", state, "--output", f"{state}/out"]
        argv += ["--socket", f"{state}/socket", "--recording-dir", f"{state}/recordings"]
        argv += ["--frequency", "99", "--cpu-limit", "100"]
        with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as agent:
            try:
                if not any("recording at" in line for line in agent.stderr or ()):
                    sys.exit("the agent did not start")
                stdin = subprocess.PIPE if mode == "agent" else subprocess.DEVNULL
                with subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE) as load:
                    selector = f'{{pid="{load.pid}"}}'
                    if not load.stdout or load.stdout.readline() != b"0\n":
                        sys.exit("javac failed")
                    if mode != "agent":
                        load.wait()
                    agent.terminate()
                    agent.wait()
            finally:
                agent.terminate()
                agent.communicate()
        argv = [perfsnap, "convert", f"{state}/out", "--select", selector, *output]
        return subprocess.check_output(argv, text=True)


def share(folded: str) -> tuple[float, int]:
    """A stack that was cut counts as a Java thread's, though it may be a compiler's."""
    good = total = 0
    for line in folded.splitlines():
        stack, count = line.rsplit(" ", 1)
        frames = [frame for frame in stack.split(";") if not frame.endswith("_[k]")]
        if "call_stub" in frames or "[truncated]" in frames:
            total += int(count)
            good += 0 if {"[truncated]", "Interpreter"} & set(frames[:-1]) else int(count)
    return good / max(total, 1), total


def main() -> int:
    jdks = find_jdks()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=pathlib.Path, default=ROOT / "build/bin")
    parser.add_argument("--versions", nargs="+", choices=list(jdks), default=list(jdks))
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--classes", type=int, default=20)
    options = parser.parse_args()
    if os.geteuid():
        sys.exit("java.py needs root, to run perf")
    if not options.versions:
        sys.exit("java.py found no JDK")

    missed = False
    print(f"| Java | {' | '.join(options.modes)} |\n" + "|---" * (len(options.modes) + 1) + "|")
    with tempfile.TemporaryDirectory() as folder:
        sources = write_sources(pathlib.Path(folder), options.classes)
        pathlib.Path(folder, "Compiler.java").write_text(COMPILER)
        oldest = jdks[min(options.versions)]
        subprocess.run([oldest, f"{folder}/Compiler.java"], check=True)
        for version in options.versions:
            java = str(jdks[version].with_name("java"))
            command = [java, "-cp", folder, "Compiler", "-d", f"{folder}/out", *sources]
            shares = {m: share(profile(options.programs, m, command)) for m in options.modes}
            cells = ("{:.1%} of {:,}".format(*result) for result in shares.values())
            print(f"| {version} | {' | '.join(cells)} |", flush=True)
            missed |= any(mode in WITH_TARGET and shares[mode][0] < TARGET for mode in shares)
    if missed:
        print(f"under {TARGET:.0%}", file=sys.stderr)
    return missed


if __name__ == "__main__":
    sys.exit(main())
