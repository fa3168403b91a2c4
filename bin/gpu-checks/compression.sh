# PowerSGD and Top-K between two NCCL ranks, against the CPU.
# A choice between near ties may fall either way, so Top-K follows less closely.
for method in powersgd:1e-4 topk:1e-3; do
  mkdir "${method%:*}"
  (
    cd "${method%:*}"
    settings=(--set zero_optimization.stage=0 --set "gradient_compression.type=${method%:*}" --set gradient_compression.start_step=2)
    "$zero4j" train "$job" "${settings[@]}" --device cuda --ranks 2 --output gpu
    follows_cpu "${method#*:}" 2 "$job" "${settings[@]}"
  ) >"${method%:*}.log" 2>&1 &
  runs+=($!)
done
status=0
for run in "${runs[@]}"; do wait "$run" || status=$?; done
cat powersgd.log topk.log
echo "PowerSGD: $(tail -n 1 powersgd.log); Top-K: $(tail -n 1 topk.log)"
exit "$status"
