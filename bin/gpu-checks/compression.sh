# PowerSGD and Top-K between two NCCL ranks, against the CPU.
# A choice between near ties may fall either way, so Top-K follows less closely.
both="zero_optimization.stage=0 gradient_compression.start_step=2"
all_follow_cpu \
  "powersgd 1e-4 2 $both gradient_compression.type=powersgd" \
  "topk 1e-3 2 $both gradient_compression.type=topk"
