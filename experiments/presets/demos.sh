#!/bin/sh
# The runs behind docs/results/reference.md. Flags go to `her study`.
set -eu
experiments=$(dirname "$0")/..
demos=runs/pick-and-place.npz
[ -f "$demos" ] || her eval "$experiments/policies/FetchPickAndPlace-v4.safetensors" --record "$demos"
exec "$experiments/study.sh" demos "$@"
