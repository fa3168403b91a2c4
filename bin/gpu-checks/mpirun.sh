# Two NCCL ranks on the card under Open MPI's mpirun, against the CPU.
need mpirun
mpirun --allow-run-as-root --oversubscribe --bind-to none -np 2 \
  "$zero4j" train "$job" --device cuda --output gpu
follows_cpu 1e-4 2 "$job"
