# One rank with its optimizer and weights in host memory, against the CPU.
"$zero4j" train "$job" "$root/examples/modes/offload-cpu.json" --device cuda --ranks 1 --output gpu
follows_cpu 1e-4 1 "$job"
