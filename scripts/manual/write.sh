#!/bin/bash
# Writes a program's manual pages and shell completions from its own --help, so that they always
# agree with it.
# Usage: scripts/manual/write.sh PROGRAM FOLDER
set -euo pipefail
here=$(dirname "$0") program=$1 folder=$2
name=$(basename "$program")

# Defaults that depend on the user must not be the builder's.
ask() { env -i HOME='~' "$program" "$@"; }

all_help() {
	echo "@page"
	ask --help
	for command in $(ask --help | sed -n 's/^  \([a-z][a-z-]*\)  .*/\1/p'); do
		echo "@page $command"
		ask "$command" --help
	done
}

help=$(all_help) version=$(ask --version)
mkdir -p "$folder"
for writer in man completion; do
	awk -v program="$name" -v version="${version##* }" -v folder="$folder" \
		-f "$here/read.awk" -f "$here/$writer.awk" <<<"$help"
done
