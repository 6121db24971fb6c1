#!/bin/sh
# Tasks from other libraries, with the reference settings. Needs panda-gym.
set -eu
out=${1:-runs/other-tasks}
train() {
    name=$1
    shift
    her train --run-dir "$out/$name" --resume-if-exists "$@"
}
train panda-reach --env-name panda_gym:PandaReach-v3 --n-epochs 3
train point-maze --env-name PointMaze_UMaze-v3 --n-epochs 6
train hand-reach --env-name HandReach-v3 --n-epochs 25 --num-workers 2 --precision auto
her plot "$out" -o "$out/curves.png"
