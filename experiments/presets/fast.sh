#!/bin/sh
# The runs behind docs/results/fast.md, on seeds that the preset was not tuned on.
#     experiments/presets/fast.sh push|pick-and-place|slide|variations|policies [FOLDER]
set -eu
out=${2:-runs/fast}
seeds="11 12 13 14 15"

train() {
    ranks=$1 name=$2
    shift 2
    mpirun -np "$ranks" her train --preset fast --run-dir "$out/$name" --resume-if-exists "$@"
}

# Push for 20,000 steps without the additions that steady its end, and with one more change.
vary() {
    variation=$1
    shift
    for seed in $seeds; do
        train 1 "variations/$variation/seed$seed" --env-name FetchPush-v4 --seed "$seed" \
            --n-epochs 8 --n-cycles 25 --anneal-after 0 --near-miss 0 --no-average-policy "$@"
    done
}

ship() {
    task=$1
    shift
    train 1 "policies/$task" --env-name "$task" --n-test-rollouts 100 --n-cycles 100 "$@"
    cp "$out/policies/$task/best.safetensors" "$out/policies/$task.safetensors"
    her eval "$out/policies/$task.safetensors" --episodes 200
}

case ${1:-} in
push)
    for seed in $seeds; do train 2 "push/seed$seed" --env-name FetchPush-v4 --seed "$seed"; done
    ;;
pick-and-place)
    for seed in $seeds; do
        train 1 "pick-and-place/seed$seed" --env-name FetchPickAndPlace-v4 --seed "$seed"
    done
    ;;
slide)
    for seed in $seeds; do train 1 "slide/seed$seed" --env-name FetchSlide-v4 --seed "$seed"; done
    ;;
variations)
    vary none
    vary no-relative-inputs --no-relative-inputs
    vary no-symmetries --no-mirror --rotations 1
    vary no-leash --leash-share 0
    vary no-n-step --n-step 1
    vary bf16 --precision bf16
    ;;
policies)
    ship FetchReach-v4 --n-epochs 1
    ship FetchPush-v4 --n-epochs 4 --anneal-after 0 --near-miss 0
    ship FetchPickAndPlace-v4 --n-epochs 7
    ship FetchSlide-v4 --n-cycles 200 --seed 11
    ;;
*)
    echo "usage: $0 push|pick-and-place|slide|variations|policies [FOLDER]" >&2
    exit 2
    ;;
esac
