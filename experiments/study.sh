#!/bin/sh
# Runs one of experiments/studies into runs/NAME, or goes on with it. Flags go to `her study`.
#     experiments/study.sh sum_vs_mean [--quick | --dry-run | ...]
set -eu
studies=$(dirname "$0")/studies
if [ ! -f "$studies/${1:-}.toml" ]; then
    echo "usage: $0 NAME [flags], where NAME.toml is one of:" >&2
    ls "$studies" >&2
    exit 2
fi
name=$1
shift
exec her study "$studies/$name.toml" "$@"
