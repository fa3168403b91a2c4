# Two NCCL ranks on the card, started by zero4j itself, against the CPU.
"$zero4j" train "$job" --device cuda --ranks 2 --output gpu
follows_cpu 1e-4 2 "$job"
