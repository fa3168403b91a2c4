# Four NCCL ranks as two nodes, with qwZ, hpZ and qgZ, against the CPU.
"$zero4j" train "$job" "$root/examples/zero-plus.json" --device cuda --output gpu
follows_cpu 5e-3 4 "$job" "$root/examples/zero-plus.json"
