# Muon between two NCCL ranks, and state in bf16 and in 8 bits, against the CPU.
# Stochastic rounding falls either way where the devices' sums differ, so those follow less closely.
all_follow_cpu \
  "muon 1e-3 2 optimizer.type=Muon" \
  "bf16-state 3e-2 1 bf16.enabled=true bf16.bf16_master_weights_and_grads=true bf16.bf16_optimizer_states=true" \
  "8-bit 1e-2 1 optimizer.type=AdamW8bit zero_optimization.offload_optimizer.device=cpu"
