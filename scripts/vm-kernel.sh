#!/bin/bash
# Unpacks Debian's x86-64 kernel, and the modules that tests/support/vm.py loads, into a folder.
# Usage: scripts/vm-kernel.sh FOLDER
set -euo pipefail
folder=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 777 "$work"

package=$(apt-cache depends linux-image-amd64 | awk '$1 == "Depends:" { print $2; exit }')
echo "setup: unpacking $package into $folder" >&2
(cd "$work" && apt-get -qq download "$package")
dpkg-deb --fsys-tarfile "$work"/*.deb | tar -x -C "$work" --wildcards \
	'./boot/vmlinuz-*' '*/drivers/virtio/*' '*/9p/*' '*/fs/netfs/*' '*/fs/fscache/*'
mkdir -p "$folder"
find "$work" -name '*.ko' -exec cp -t "$folder" {} +
cp "$work"/boot/vmlinuz-* "$folder/vmlinuz"
