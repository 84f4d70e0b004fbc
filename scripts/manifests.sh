#!/bin/bash
# Writes the kustomization's manifests, which are the chart with its default values.
# Usage: scripts/manifests.sh HELM FOLDER
set -euo pipefail
helm=$1 folder=$2 deploy=$(dirname "$0")/../deploy

render() { # TEMPLATE FLAG...
	echo "# Written by \`make manifests\`, from deploy/helm/perfsnap/templates/$1.yaml."
	"$helm" template perfsnap "$deploy/helm/perfsnap" --namespace perfsnap --kube-version 1.30.0 \
		--show-only "templates/$1.yaml" "${@:2}" | sed -e '/^# Source: /d' -e 's/ *$//' -e '/^$/d'
}

mkdir -p "$folder/preflight"
for name in agent-rbac agent tokens collector network-policy; do
	render $name >"$folder/$name.yaml"
done
render preflight --set preflight.enabled=true |
	sed -e '/^  annotations:$/d' -e '/helm.sh\/hook/d' >"$folder/preflight/job.yaml"
