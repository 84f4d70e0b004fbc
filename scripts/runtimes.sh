#!/bin/bash
# Installs the language runtimes that the tests profile, from conda-forge into build/runtimes. Each
# line of scripts/runtimes/*.txt is the name of a folder and the packages that go in it.
set -euo pipefail
lists=$(dirname "$0")/runtimes
into=$PWD/build/runtimes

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
done < <(cat "$lists"/*.txt)
