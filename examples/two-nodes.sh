#!/usr/bin/env bash
# Trains on two nodes of eight GPUs with Open MPI's launcher. From the project's root, on a file
# system that both share:
#   examples/two-nodes.sh node1 node2 examples/gpt2-1.5b.json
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
  bin/zero4j train "${@:3}" --output runs/two-nodes \
  --set train.save_every=500 --set train.keep=2 --set train.resume=true
