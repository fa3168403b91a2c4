#!/bin/bash
# Needs two nodes of eight GPUs. From the project's root, on a file system that all nodes share:
#   sbatch examples/slurm.sbatch examples/gpt2-1.5b.json
# Options given to sbatch replace those below. RUN names the run's folder, to start or to resume.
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

# Rank 0 admits only processes that know this.
ZERO4J_JOB_SECRET=$(head -c 24 /dev/urandom | base64)
export ZERO4J_JOB_SECRET

# Slurm 22.05 to 23.02 do not pass --cpus-per-task on to srun. A requeued job keeps its id, and so
# its folder. For CPU ranks, export SLURM_MPI_TYPE=pmix.
srun --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" \
  "${ZERO4J:-bin/zero4j}" train examples/modes/resumable.json "$@" \
  --output "${RUN:-runs/slurm-$SLURM_JOB_ID}"
status=$?

if ((status == 143)); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
