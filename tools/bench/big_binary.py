"""Time and peak memory to name addresses in a 1 GB library, beside llvm-symbolizer's.

The library is one unit of C linked in thousands of times, so it takes seconds to make.
"""

import argparse
import os
import pathlib
import random
import re
import subprocess
import tempfile

ROOT = pathlib.Path(__file__).resolve().parents[2]
FUNCTIONS = 250  # In each unit.

SHARED = """
#define INLINE static inline __attribute__((always_inline))
static volatile long counter;
INLINE void leaf(long step) { counter += step; }
INLINE void middle(long step) { long next = step * 3; leaf(next); leaf(next + 1); }
"""

FUNCTION = """
struct record_{0} {{ long a, b, c, d, e, f, g, h, i, j, k, l; }};
__attribute__((used)) static void function_{0}(struct record_{0} *record) {{
    middle(record->a + {0});
    middle(record->b);
}}
"""


def make_library(folder: pathlib.Path, units: int) -> pathlib.Path:
    source = SHARED + "".join(FUNCTION.format(number) for number in range(FUNCTIONS))
    (folder / "unit.c").write_text(source)
    subprocess.run(["gcc", "-O2", "-g", "-c", "unit.c"], cwd=folder, check=True)
    link = [
        "ld.lld",
        "-shared",
        "--build-id",
        "--eh-frame-hdr",
        *["unit.o"] * units,
        "-o",
        "big.so",
    ]
    subprocess.run(link, cwd=folder, check=True)
    return folder / "big.so"


def scattered_addresses(library: pathlib.Path, count: int) -> str:
    sections = subprocess.check_output(["llvm-objdump", "-h", library], text=True)
    size, start = (int(field, 16) for field in re.findall(r" \.text +(\w+) (\w+)", sections)[0])
    chance = random.Random(1)
    return "".join(f"{start + chance.randrange(size):#x}\n" for _ in range(count))


def measure(argv: list[str], addresses: pathlib.Path) -> tuple[float, float]:
    """Seconds of CPU time, and the peak resident set in MiB, mapped pages included."""
    with (
        addresses.open() as source,
        subprocess.Popen(argv, stdin=source, stdout=subprocess.DEVNULL) as process,
    ):
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{argv[0]} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, default=4800)
    parser.add_argument("--addresses", type=int, default=1000)
    parser.add_argument("--driver", default=str(ROOT / "build/drivers/names"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        library = make_library(pathlib.Path(name), options.units)
        addresses = library.with_name("addresses")
        addresses.write_text(scattered_addresses(library, options.addresses))
        print(
            f"{library.stat().st_size / 2**20:.0f} MiB, {options.units * FUNCTIONS} functions, "
            f"{options.addresses} addresses"
        )
        plain = measure([options.driver, str(library), "--no-dwarf"], addresses)
        ours = measure([options.driver, str(library)], addresses)
        peer = measure(["llvm-symbolizer", f"--obj={library}"], addresses)
    for label, (seconds, memory) in {
        "perfsnap, symbols only": plain,
        "perfsnap": ours,
        "llvm-symbolizer": peer,
    }.items():
        print(f"{label:24}{seconds:7.2f} s{memory:7.0f} MiB")
    print(f"{'perfsnap over llvm':24}{ours[0] / peer[0]:7.2f}  {ours[1] / peer[1]:7.2f}")


if __name__ == "__main__":
    main()
