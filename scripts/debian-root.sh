#!/bin/bash
# Makes a minimal Debian 12 in a folder, from the mirrors that this machine's apt uses. It needs root.
# Usage: scripts/debian-root.sh FOLDER
set -euo pipefail
folder=$1 release=bookworm

# shellcheck disable=SC2016 # The fields are apt's.
sources=$(apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' 'Origin: Debian' |
	grep -E " $release(-updates|-security)? " | sort -u) || true
mirror=$(awk -v release=$release '$3 == release { print $2; exit }' <<<"$sources")

if [[ ! -x $folder/usr/bin/apt-get || -e $folder/debootstrap ]]; then
	echo "setup: making a Debian root in $folder" >&2
	rm -rf --one-file-system "$folder"
	mkdir -p "$folder"
	# Its mounts end with it, even if it is killed.
	unshare --mount debootstrap --variant=minbase --include=ca-certificates $release "$folder" \
		${mirror:+"$mirror"} >"$folder.log" || { tail "$folder.log" >&2 && exit 1; }
fi
[[ -z $mirror ]] || echo "$sources" >"$folder/etc/apt/sources.list"
apt-config dump Acquire::http Acquire::https | grep -i proxy >"$folder/etc/apt/apt.conf.d/proxy" || true
rm -f "$folder"/var/cache/apt/archives/*.deb "$folder/etc/hostname"
