#!/bin/bash
# Installs programs that the tests need, from conda-forge into build/runtimes. Each line of a list is
# the name of a folder and the packages that go in it. With no arguments it takes the lists of
# `make test`, scripts/runtimes/*.txt; a NAME stands for scripts/runtimes/slow/NAME.txt.
set -euo pipefail
folder=$(dirname "$0")/runtimes
into=$PWD/build/runtimes

lists=()
for name in "$@"; do
	lists+=("$folder/slow/$name.txt")
	[[ -f ${lists[-1]} ]] || { echo "setup: there is no ${lists[-1]}" >&2 && exit 2; }
done
((${#lists[@]})) || lists=("$folder"/*.txt)

if ! command -v micromamba >/dev/null; then
	echo "setup: micromamba is not installed, so tests of conda-forge's runtimes will skip" >&2
	exit 0
fi
mkdir -p "$into"
while read -r name packages; do
	[[ -z $name || $name == \#* || $(cat "$into/$name/ready" 2>/dev/null) == "$packages" ]] &&
		continue
	echo "setup: installing $packages into build/runtimes/$name" >&2
	rm -rf "${into:?}/$name"
	read -ra wanted <<<"$packages"
	micromamba create --quiet --yes --no-rc --no-pyc --root-prefix "$into/.cache" \
		--override-channels --channel conda-forge --prefix "$into/$name" "${wanted[@]}" \
		>/dev/null </dev/null
	echo "$packages" >"$into/$name/ready"
done < <(cat "${lists[@]}")
