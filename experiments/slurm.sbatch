#!/bin/bash
# UNTESTED on a real cluster. Submit it from an environment that has her and the cluster's MPI:
#     sbatch experiments/slurm.sbatch
#SBATCH --job-name=her
#SBATCH --ntasks=19
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=1G
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# Two minutes before the limit, SLURM sends SIGUSR1 to the ranks, which save and exit with 75.
#SBATCH --signal=USR1@120

# Depending on the site, srun needs --mpi=pmix or --mpi=pmi2; `srun her doctor` tells.
srun her train --preset paper --env-name FetchPush-v4 \
    --run-dir "runs/push-$SLURM_JOB_ID" --resume-if-exists
status=$?
if [ "$status" -eq 75 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
