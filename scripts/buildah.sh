#!/bin/bash
# Runs buildah with its images and caches in build/images, apart from the machine's own.
set -euo pipefail
folder=$PWD/build/images
mkdir -p "$folder/tmp"
TMPDIR=$folder/tmp BUILDAH_RUNTIME=runc exec buildah --root "$folder/storage" --runroot "$folder/run" "$@"
