#!/bin/bash
# Trains one run on a SLURM cluster, across as many time limits as it needs. Submit it from an
# environment that has her. With no flags, it trains Push with the paper's 19 workers:
#     sbatch experiments/slurm.sbatch
#     sbatch --ntasks 2 experiments/slurm.sbatch --preset tuned --env-name my_file:MyTask
#SBATCH --job-name=her
#SBATCH --ntasks=19
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=1G
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# Two minutes before the limit, SLURM sends SIGUSR1 to the ranks, which save and exit with 75.
#SBATCH --signal=USR1@120

[ $# -gt 0 ] || set -- --preset paper --env-name FetchPush-v4

# srun must speak the protocol of the MPI library. Set SLURM_MPI_TYPE if your site needs another.
case $(python -c "from mpi_utils.launcher import library_name; print(library_name())") in
"Open MPI"*) protocol=pmix ;;
*) protocol=pmi2 ;;
esac

srun --mpi="${SLURM_MPI_TYPE:-$protocol}" \
    her train --run-dir "runs/job-$SLURM_JOB_ID" --resume-if-exists "$@"
status=$?
# A cancelled job saves and exits with 75 too, but its SIGTERM ends this script before this line.
if [ "$status" -eq 75 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
