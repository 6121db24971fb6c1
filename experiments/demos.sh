#!/bin/sh
# The runs behind docs/results/reference.md. Flags go to `her study`.
set -eu
here=$(dirname "$0")
demos=runs/pick-and-place.npz
[ -f "$demos" ] || her eval "$here/policies/FetchPickAndPlace-v4.safetensors" --record "$demos"
exec "$here/study.sh" demos "$@"
