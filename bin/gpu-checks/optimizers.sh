# Muon between two NCCL ranks, and state in bf16 and in 8 bits, against the CPU.
# Stochastic rounding falls either way where the devices' sums differ, so those follow less closely.
bf16="--set bf16.enabled=true"
declare -A modes=(
  [muon]="1e-3 2 --set optimizer.type=Muon"
  [bf16-state]="3e-2 1 $bf16 --set bf16.bf16_master_weights_and_grads=true --set bf16.bf16_optimizer_states=true"
  [8-bit]="1e-2 1 --set optimizer.type=AdamW8bit --set zero_optimization.offload_optimizer.device=cpu"
)
for mode in "${!modes[@]}"; do
  mkdir "$mode"
  (
    cd "$mode"
    read -ra words <<<"${modes[$mode]}"
    "$zero4j" train "$job" "${words[@]:2}" --device cuda --ranks "${words[1]}" --output gpu
    follows_cpu "${words[0]}" "${words[1]}" "$job" "${words[@]:2}"
  ) >"$mode.log" 2>&1 &
  runs+=($!)
done
status=0
for run in "${runs[@]}"; do wait "$run" || status=$?; done
cat ./*.log
echo "Muon: $(tail -n 1 muon.log); bf16: $(tail -n 1 bf16-state.log); 8 bits: $(tail -n 1 8-bit.log)"
exit "$status"
