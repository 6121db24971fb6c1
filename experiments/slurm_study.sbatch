#!/bin/bash
# Runs a study as a SLURM job array, a job for each run. `her study FILE --dry-run` counts them:
#     sbatch --array 0-19 experiments/slurm_study.sbatch reach.toml
#SBATCH --job-name=her-study
#SBATCH --ntasks=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=USR1@120

srun --mpi=none her study "$@" --only "$SLURM_ARRAY_TASK_ID"
status=$?
if [ "$status" -eq 75 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
