#!/bin/bash
# Runs a collector and an agent on this machine until it is interrupted.
# Usage: [PORT=7447] [DATA=BUILD/data] scripts/run.sh BUILD
set -euo pipefail

bin=$1/bin
scratch=$(mktemp -d)
children=()

# The agent ends first, so that the collector takes its last snapshot.
finish() {
	trap '' INT TERM HUP
	for child in "${children[@]}"; do
		kill "$child" 2>/dev/null || true
		wait "$child" || true
	done
	rm -rf "$scratch"
}
trap finish EXIT
trap 'exit 0' INT TERM HUP

# Starts a program that Ctrl-C does not reach, and that ends even if this script is killed.
start() {
	setpriv --pdeathsig TERM setsid "$@" &
	children=("$!" "${children[@]}")
}

# Waits for a line in the newest child's log, and fails if the child ends first.
await() {
	until grep -qs "$2" "$1"; do
		kill -0 "${children[0]}" 2>/dev/null || return 1
		sleep 0.05
	done
}

# The agent's half, which runs as root and so must remove its own state.
if [[ ${2:-} == --agent ]]; then
	# The usual socket, unless another agent has it, so that `perfsnap snapshot` finds this one.
	usual=/run/perfsnap/agent.sock
	if [[ -z ${PERFSNAP_SOCKET:-} && ! -e $usual ]] && mkdir -p "${usual%/*}" 2>/dev/null; then
		export PERFSNAP_SOCKET=$usual
	fi
	start "$bin/perfsnap-agent" --collector "$3" --state-dir "$scratch/state" --interval 5s \
		--frequency 99 --cpu-limit 10
	wait "${children[0]}"
	exit
fi

start_collector() {
	start "$bin/perfsnap-collector" --listen "127.0.0.1:$1" --data "$data" 2>"$scratch/collector"
	await "$scratch/collector" 'listening on'
}

as_root=(setpriv --pdeathsig TERM)
if ((EUID != 0)); then
	echo "The agent samples the whole machine, so it runs through sudo." >&2
	sudo true
	as_root=(sudo)
fi

data=${DATA:-$1/data}
if ! start_collector "${PORT:-7447}"; then
	if [[ -n ${PORT:-} ]] || ! grep -qi 'in use' "$scratch/collector" || ! start_collector 0; then
		cat "$scratch/collector" >&2
		exit 1
	fi
fi
url=$(grep -om1 'http://[0-9.:]*' "$scratch/collector")

"${as_root[@]}" "$0" "$1" --agent "$url" 2>"$scratch/agent" &
children=("$!" "${children[@]}")
if ! await "$scratch/agent" 'recording at'; then
	cat "$scratch/agent" >&2
	exit 1
fi

start tail -qn+1 -f "$scratch/collector" "$scratch/agent" >&2
children=("${children[@]:1}" "${children[0]}")
echo "Open $url to see this machine's flame graph. Ctrl-C ends it."
wait -n "${children[@]}" || true
sleep 1 # For tail to show why.
exit 1
