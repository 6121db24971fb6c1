#!/bin/sh
# Tasks from other libraries, with the reference settings but for the last. Needs panda-gym.
set -eu
out=${1:-runs/other-tasks}
train() {
    name=$1
    shift
    her train --run-dir "$out/$name" --resume-if-exists "$@"
}
train panda-reach --env-name panda_gym:PandaReach-v3 --n-epochs 3
train point-maze --env-name PointMaze_UMaze-v3 --n-epochs 30
train hand-reach --env-name HandReach-v3 --n-epochs 33 --num-workers 2 --precision auto
train hand-reach-adjusted --env-name HandReach-v3 --n-epochs 20 --precision auto --goal-offset \
    --gamma 0.9 --polyak 0.8 --action-l2 0.2 --noise-eps 0.1 --random-eps 0.1 --lr-actor 0.0005 \
    --n-batches 20
her plot "$out" -o "$out/curves.png"
