#!/bin/sh
# The tuned preset of 0.3.0, which cuts no episode there, on the two tasks that cuts could hurt.
#     experiments/presets/release.sh [FOLDER]
set -eu
out=${1:-runs/release}
code=$(mktemp -d)
trap 'rm -r "$code"' EXIT
git archive be78dcd her mpi_utils | tar -x -C "$code"

released() {
    PYTHONPATH=$code python -P -m her "$@"
}

for task in long_approach.py:LongApproach windy_hold.py:WindyHold; do
    for seed in 41 42 43; do
        run=$out/${task#*:}/seed$seed
        released train --preset tuned --env-name "experiments/tasks/$task" --total-steps 15000 \
            --seed "$seed" --run-dir "$run" --resume-if-exists
    done
done
