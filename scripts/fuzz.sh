#!/bin/bash
# Runs one libFuzzer target, and prints one line unless it finds a fault.
# Usage: scripts/fuzz.sh BUILD SECONDS NAME
set -euo pipefail
build=$1 seconds=$2 name=$3
corpus=$build/corpus/$name log=$build/$name.log
mkdir -p "$corpus"
if "$build/fuzzers/$name" -max_total_time="$seconds" -timeout=20 -close_fd_mask=2 \
	-artifact_prefix="$build/$name-" "$corpus" "tests/fuzz/seeds/$name" 2>"$log"; then
	echo "$name: $(tail -n1 "$log")"
else
	tail -n60 "$log"
	echo "$name: failed. Once it is mended, add the input to tests/fuzz/seeds/$name"
	exit 1
fi
