#!/bin/bash
# Unpacks Debian packages into a folder, with the dependencies that this system lacks. Nothing is
# installed, so no service is started or enabled and no architecture is added.
# Usage: scripts/unpack.sh FOLDER ARCHITECTURE PACKAGE...
set -euo pipefail
folder=$1 architecture=$2
shift 2

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
chmod 755 "$state"
mkdir -p "$state"/{lists,archives}/partial "$folder"
apt=(apt-get -qq -o Debug::NoLocking=1 -o Dir::State::lists="$state/lists" -o Dir::Cache="$state"
	-o APT::Architecture="$architecture" -o APT::Architectures::="$architecture")
if [[ $architecture != $(dpkg --print-architecture) ]]; then
	apt+=(-o Dir::State::status=/dev/null)
fi

echo "setup: unpacking $* for $architecture" >&2
"${apt[@]}" update
"${apt[@]}" install -y --download-only --reinstall --no-install-recommends "$@" >/dev/null
for package in "$state"/archives/*.deb; do
	dpkg-deb -x "$package" "$folder"
done
# Links to absolute paths would lead out of the folder.
find "$folder" -type l -lname '/*' | while read -r link; do
	ln -sfnr "$folder$(readlink "$link")" "$link"
done
