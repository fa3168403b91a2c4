#!/usr/bin/env bash
# Needs two nodes of eight GPUs, or of RANKS_PER_NODE, and Open MPI. From the project's root, on a
# file system that both share:
#   examples/two-nodes.sh node1 node2 examples/gpt2-1.5b.json
# RUN names the run's folder. The same command resumes it.
set -euo pipefail

ranks_per_node=${RANKS_PER_NODE:-8}
ZERO4J_JOB_SECRET=$(head -c 24 /dev/urandom | base64)
export ZERO4J_JOB_SECRET

# mpirun gives the other node only the variables that it is told to.
forwarded=()
for name in $(compgen -e | grep -E '^(NCCL|UCX|FI|ZERO4J)_|^(MASTER_PORT|LD_LIBRARY_PATH)$'); do
  forwarded+=(-x "$name")
done

# Rank 0 runs on the first node, and listens there until all ranks have joined.
exec mpirun -H "$1:$ranks_per_node,$2:$ranks_per_node" --bind-to none \
  -x MASTER_ADDR="$1" "${forwarded[@]}" \
  bin/zero4j train examples/modes/resumable.json "${@:3}" --output "${RUN:-runs/two-nodes}"
