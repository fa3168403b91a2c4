#!/bin/bash
# From the project's root, on a file system that all nodes share:
#   sbatch examples/slurm.sbatch examples/gpt2-1.5b.json
# Options given to sbatch replace those below.
#SBATCH --job-name=zero4j
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
# A node's cores over its GPUs. Without it, Slurm gives each rank one core.
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --requeue
# Two minutes before the time is up, the ranks get SIGTERM: they save, and exit with 143.
#SBATCH --signal=TERM@120

# Slurm 22.05 to 23.02 do not pass --cpus-per-task on to srun. A requeued job keeps its id, and so
# its folder. For CPU ranks, export SLURM_MPI_TYPE=pmix.
srun --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" \
  "${ZERO4J:-bin/zero4j}" train "$@" --output "runs/slurm-$SLURM_JOB_ID" \
  --set train.save_every=500 --set train.keep=2 --set train.resume=true
status=$?

if ((status == 143)); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
