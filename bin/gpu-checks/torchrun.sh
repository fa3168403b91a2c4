# Two NCCL ranks on the card under torchrun --no-python, against the CPU.
python3 -m torch.distributed.run --no-python --nproc-per-node 2 \
  --master-addr 127.0.0.1 --master-port "$(free_port)" \
  "$zero4j" train "$job" --device cuda --output gpu
follows_cpu 1e-4 2 "$job"
