"""The mixed load: the system's python3, g++, xz, node and perl, one after another.

It does a fixed amount of work, a few seconds for each program. `prepare` writes the inputs,
so that a recording of the command that it returns holds nothing but the load.
"""

import argparse
import pathlib
import random
import subprocess
import tempfile

PROCESSES = ["python3", "cc1plus", "xz", "node", "perl"]  # Where the time goes.

PYTHON = """
import collections, json, re, sys, zlib
text = open("words.txt").read(400_000)
for _ in range(int(sys.argv[1])):
    counts = collections.Counter(word.upper() for word in re.findall(r"\\w+", text))
    rows = [{"word": word, "count": count, "tags": list(word)} for word, count in counts.items()]
    rows.sort(key=lambda row: (row["count"], row["word"]))
    json.loads(zlib.decompress(zlib.compress(json.dumps(rows).encode())))
"""

CXX = """
#include <algorithm>
#include <iostream>
#include <map>
#include <regex>
#include <string>
#include <vector>

int main()
{
    std::map<std::string, int> counts;
    std::regex word("[a-z]+");
    for (std::string line; std::getline(std::cin, line);)
        for (std::sregex_iterator at(line.begin(), line.end(), word), end; at != end; ++at)
            counts[at->str()]++;
    std::vector<std::pair<std::string, int>> rows(counts.begin(), counts.end());
    std::sort(rows.begin(), rows.end(), [](auto &a, auto &b) { return a.second > b.second; });
    for (auto &row : rows)
        std::cout << row.first << ' ' << row.second << '\\n';
}
"""

NODE = """
const text = require("fs").readFileSync("words.txt", "latin1").slice(0, 400000);
for (let round = 0; round < Number(process.argv[2]); round++) {
  const counts = new Map();
  for (const word of text.match(/\\w+/g)) counts.set(word, (counts.get(word) ?? 0) + 1);
  const rows = [...counts].map(([word, count]) => ({ word, count, tags: word.split("") }));
  rows.sort((a, b) => a.count - b.count || (a.word < b.word ? -1 : 1));
  JSON.parse(JSON.stringify(rows));
}
"""

PERL = """
open my $file, "<", "words.txt" or die "words.txt: $!";
read $file, my $text, 400_000;
for (1 .. $ARGV[0]) {
    my %counts;
    $counts{uc $1}++ while $text =~ /(\\w+)/g;
    my @words = sort { $counts{$a} <=> $counts{$b} or $a cmp $b } keys %counts;
    my $report = join "\\n", map { sprintf "%s %d", join("-", split //), $counts{$_} } @words;
}
"""


def write_words(path: pathlib.Path, count: int) -> None:
    generator = random.Random(1)
    letters = "etaoinshrdlucmfwypvbgk"
    words = ["".join(generator.choices(letters, k=generator.randint(2, 10))) for _ in range(20_000)]
    path.write_text(" ".join(generator.choices(words, k=count)))


def prepare(folder: pathlib.Path, scale: float = 1) -> list[str]:
    """Writes the inputs into the folder, and returns the command that runs the load."""
    for name, text in {"load.py": PYTHON, "load.cc": CXX, "load.js": NODE, "load.pl": PERL}.items():
        (folder / name).write_text(text)
    write_words(folder / "words.txt", max(round(800_000 * scale), 60_000))

    def times(count: int) -> int:
        return max(round(count * scale), 1)

    steps = [
        'cd "$0"',
        f"python3 load.py {times(20)}",
        *["g++ -O2 -c load.cc"] * times(1),
        "xz --threads=1 --stdout words.txt >words.xz",
        f"node load.js {times(50)}",
        f"perl load.pl {times(30)}",
    ]
    # The system's programs come before any that a version manager has put on the PATH.
    return ["sh", "-ec", "; ".join(["PATH=/usr/bin:$PATH", *steps]), str(folder)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the amount of work")
    scale = parser.parse_args().scale
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(prepare(pathlib.Path(folder), scale), check=True)


if __name__ == "__main__":
    main()
