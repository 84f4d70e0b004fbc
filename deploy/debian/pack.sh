#!/bin/bash
# Makes a .deb of what `make install PREFIX=/usr` has put in a folder, which it changes.
# Usage: deploy/debian/pack.sh FOLDER VERSION DESTINATION
set -euo pipefail
umask 022
mkdir -p "$3"
here=$(realpath "$(dirname "$0")") version=$2 destination=$(realpath "$3")
cd "$1"

# The symbols stay, since the agent profiles itself too.
strip --strip-debug usr/bin/*
gzip -9n usr/share/man/man?/*
mv usr/share/doc/perfsnap/{LICENSE,copyright}
ln -s copyright usr/share/doc/perfsnap/LICENSE

# dpkg-shlibdeps insists on the tree of a source package.
mkdir DEBIAN debian && touch debian/control
libraries=$(dpkg-shlibdeps -O "$PWD"/usr/bin/*)
rm -r debian

size=$(du -sk --apparent-size . | cut -f1)
sed -e "s/@VERSION@/$version/" -e "s/@ARCHITECTURE@/$(dpkg --print-architecture)/" \
	-e "s/@SIZE@/$size/" -e "s/@LIBRARIES@/${libraries#*=}/" "$here/control" >DEBIAN/control
install -m 755 "$here"/{postinst,prerm,postrm} DEBIAN
find etc -type f -printf '/%p\n' | sort >DEBIAN/conffiles
find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums
dpkg-deb --root-owner-group --build . "$destination"
