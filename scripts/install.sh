#!/bin/bash
# Copies what `make` built into place, or removes it. mk/install.mk sets the variables.
# Usage: scripts/install.sh [agent] [collector] | --remove
set -euo pipefail
shopt -s nullglob
umask 022

for name in PREFIX SYSCONFDIR; do
	# A unit file would need these quoted, and systemd refuses some of them even so.
	if [[ ${!name} != /* || ${!name} == *[[:space:]\\\"%\$\&\|]* ]]; then
		echo "install: $name must be an absolute path without spaces or any of \\\"%\$&|: ${!name}" >&2
		exit 2
	fi
done
PREFIX=${PREFIX%/}
into=$DESTDIR$PREFIX settings=$DESTDIR$SYSCONFDIR/perfsnap

put() { # MODE FOLDER FILE...
	(($# < 3)) || install -D -m "$1" -t "$2" "${@:3}"
}

put_program() {
	local share=$BUILD/share/$1
	put 755 "$into/bin" "$BUILD/bin/$1"
	put 644 "$into/share/man/man1" "$share"/*.1
	put 644 "$into/share/man/man8" "$share"/*.8
	install -D -m 644 "$share/bash" "$into/share/bash-completion/completions/$1"
	install -D -m 644 "$share/zsh" "$DESTDIR$ZSHDIR/_$1"
	install -D -m 644 "$share/fish" "$into/share/fish/vendor_completions.d/$1.fish"
}

put_daemon() {
	put_program "perfsnap-$1"
	sed -e "s|/usr/bin/|$PREFIX/bin/|" -e "s|/etc/perfsnap/|$SYSCONFDIR/perfsnap/|" \
		"deploy/systemd/perfsnap-$1.service" |
		install -D -m 644 /dev/stdin "$into/lib/systemd/system/perfsnap-$1.service"
	[[ -e $settings/$1.conf ]] || put 644 "$settings" "deploy/systemd/$1.conf"
}

if [[ $1 == --remove ]]; then
	for program in perfsnap perfsnap-{hook,agent,collector}; do
		rm -f "$into/bin/$program" "$into/share/bash-completion/completions/$program" \
			"$DESTDIR$ZSHDIR/_$program" "$into/share/fish/vendor_completions.d/$program.fish" \
			"$into/lib/systemd/system/$program.service"
	done
	rm -f "$into"/share/man/man[18]/perfsnap{,-*}.[18] "$into/lib/sysusers.d/perfsnap.conf" \
		"$into/lib/perfsnap/rocprofiler-sdk.so"
	rm -rf "$into/include/perfsnap" "$into/share/doc/perfsnap"
	rmdir "$into/lib/perfsnap" 2>/dev/null || true # It may hold others' plug-ins.
	exit
fi

put_program perfsnap
put_program perfsnap-hook
put 644 "$into/share/doc/perfsnap" README.md LICENSE
put 644 "$into/share/doc/perfsnap/docs" docs/*.md docs/*.png
for part in "$@"; do
	put_daemon "$part"
	if [[ $part == agent ]]; then
		put 644 "$into/include/perfsnap" include/perfsnap/*.h
		put 644 "$into/lib/perfsnap" "$BUILD"/lib/perfsnap/*.so
	else
		install -D -m 644 deploy/systemd/sysusers.conf "$into/lib/sysusers.d/perfsnap.conf"
	fi
done
echo "install: the programs are in $into/bin, and their settings in $settings" >&2
