#!/bin/bash
# Installs the Debian packages of the named lists in scripts/packages that are missing.
# Usage: scripts/setup.sh build web run test
set -euo pipefail
lists=$(dirname "$0")/packages

if ! command -v dpkg-query >/dev/null; then
	echo "setup: this is not a Debian system; install the equivalents of $lists yourself" >&2
	exit 0
fi

missing=()
for list in "$@"; do
	while read -r package program; do
		[[ -z $package || $package == \#* ]] && continue
		[[ -n $program ]] && command -v "$program" >/dev/null && continue
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
			missing+=("$package")
	done <"$lists/$list.txt"
done
((${#missing[@]})) || exit 0

echo "setup: installing ${missing[*]}" >&2
as_root=()
if ((EUID != 0)); then
	if ! command -v sudo >/dev/null; then
		echo "setup: there is no sudo; as root, run: apt-get install ${missing[*]}" >&2
		exit 1
	fi
	as_root=(sudo)
fi
apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
"${apt[@]}" update
"${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
