#!/bin/sh
# The reference settings on 2 ranks: Reach on 3 seeds, and Push. About 40 minutes on 2 cores.
set -eu
out=${1:-runs/reference}
for seed in 1 2 3; do
    mpirun -np 2 her train --env-name FetchReach-v4 --n-cycles 10 --n-epochs 10 --seed "$seed" \
        --run-dir "$out/reach-seed$seed" --resume-if-exists
done
mpirun -np 2 her train --env-name FetchPush-v4 --n-epochs 85 \
    --run-dir "$out/push" --resume-if-exists
her plot "$out" -o "$out/curves.png"
