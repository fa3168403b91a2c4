# The tensor, sequence and expert splits, each on two NCCL ranks, against one unsplit rank on the CPU.
# One block is dense and one has experts. Only bf16 takes cuDNN's attention and the tensor cores' grouped GEMM.
settings=(--set train_batch_size=4 --set 'model.config={
  "model_type": "qwen3_moe", "vocab_size": 256, "max_position_embeddings": 64, "hidden_size": 128,
  "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64,
  "intermediate_size": 192, "mlp_only_layers": [0], "num_experts": 8, "num_experts_per_tok": 2,
  "moe_intermediate_size": 64, "norm_topk_prob": true, "output_router_logits": true}')
declare -A splits=(
  [tensor]='tensor_parallel.autotp_size=2'
  [sequence]='sequence_parallel_size=2'
  [expert]='expert_parallel={"enabled": true, "autoep_size": 2}'
)
declare -A tolerances=([false]=1e-4 [true]=5e-3) running=()

for axis in "${!splits[@]}"; do
  for bf16 in false true; do
    "$zero4j" train "$job" "${settings[@]}" --set "${splits[$axis]}" --set "bf16.enabled=$bf16" \
      --device cuda --ranks 2 --output "$axis-bf16-$bf16" >"$axis-bf16-$bf16.log" 2>&1 &
    running[$axis-bf16-$bf16]=$!
  done
done
"$zero4j" train "$job" "${settings[@]}" --device cpu --ranks 1 --output cpu

bad=()
for run in "${!running[@]}"; do
  printf '%s: ' "$run"
  if ! wait "${running[$run]}"; then
    tail -n 30 "$run.log"
    bad+=("$run")
  elif ! python3 "$root/bin/gpu-checks/same_run.py" "$run" cpu "${tolerances[${run##*-}]}" "${run%%-*}"; then
    bad+=("$run")
  fi
done
((${#bad[@]} == 0)) || fail "these runs failed: ${bad[*]}"
echo "3 splits in fp32 and bf16, replayed, follow one unsplit rank"
