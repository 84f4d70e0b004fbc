#!/bin/bash
# Makes the root folder of each image: our programs, and only what they need of this Debian system.
# Usage: deploy/image/roots.sh BUILD FOLDER
set -euo pipefail
build=$1 folder=$2

libraries() { # SONAME...
	local name
	for name in "$@"; do
		ldconfig -p | awk -v name="$name" '$1 == name && !found++ { print $NF } END { exit !found }' ||
			{ echo "$name is not installed" >&2 && return 1; }
	done
}

# Copies a file, and the links that lead to it, and notes where it came from.
take() {
	local path
	path=$(realpath "$(dirname "$1")")/$(basename "$1")
	[[ -e $root$path || -L $root$path ]] && return
	mkdir -p "$root${path%/*}"
	cp -a "$path" "$root$path"
	taken+=("$path")
	[[ -L $path ]] || return 0
	take "$(cd "$(dirname "$path")" && realpath --no-symlinks "$(readlink "$path")")"
}

take_libraries_of() {
	local needed library
	needed=$(ldd "$@")
	for library in $(grep -oP '/\S+(?= \(0x)' <<<"$needed" | sort -u); do
		take "$library"
	done
}

# Scanners read status.d, and the licences ask for the notices.
record_packages() {
	local package
	mkdir -p "$root/var/lib/dpkg/status.d"
	# dpkg knows some files by their names from before /usr was merged.
	for package in $(dpkg -S "${taken[@]}" "${taken[@]#/usr}" 2>/dev/null | grep -v ^diversion |
		cut -d: -f1 | sort -u) ca-certificates; do
		dpkg -s "$package" >"$root/var/lib/dpkg/status.d/$package"
		install -D -m 644 -t "$root/usr/share/doc/$package" "/usr/share/doc/$package/copyright"
	done
	cp -a /usr/share/common-licenses "$root/usr/share"
}

make_root() { # NAME OUR_PROGRAMS FILE...
	local root=$folder/$1 taken=() name
	mkdir -p "$root"/{etc,usr/{bin,lib},proc,sys,dev,run,var/lib}
	mkdir -m 1777 "$root/tmp"
	for name in bin lib lib64; do
		[[ -e /$name ]] && ln -s "usr/$name" "$root/$name"
	done
	for name in $2; do
		strip --strip-debug -o "$root/usr/bin/$name" "$build/bin/$name"
	done
	take_libraries_of "$root"/usr/bin/* "${@:3}"
	for name in "${@:3}" /etc/os-release /etc/debian_version /etc/ssl/certs/ca-certificates.crt; do
		take "$name"
	done
	record_packages
	install -D -m 644 -t "$root/usr/share/doc/perfsnap" LICENSE
	printf '%s\n' root:x:0:0::/:/sbin/nologin perfsnap:x:65532:65532::/:/sbin/nologin >"$root/etc/passwd"
	printf '%s\n' root:x:0: perfsnap:x:65532: >"$root/etc/group"
	echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
	echo 'include /etc/ld.so.conf.d/*.conf' >"$root/etc/ld.so.conf"
	# NVIDIA's container runtime adds its libraries only to a cache that is there.
	mkdir "$root/etc/ld.so.conf.d"
	ldconfig -X -i -r "$root"
}

rm -rf "$folder"
mkdir -p "$folder/empty"
# The agent loads the first three at run time, and vendors' GPU libraries want the rest.
extra=$(libraries librocm_smi64.so.1 libpfm.so.4 libdebuginfod.so.1 libdl.so.2 libpthread.so.0 librt.so.1)
# shellcheck disable=SC2086 # One path a word.
make_root agent 'perfsnap-agent perfsnap perfsnap-hook' /usr/bin/perf $extra
make_root collector 'perfsnap-collector perfsnap perfsnap-fill-secret' "$(libraries libgcc_s.so.1)"
