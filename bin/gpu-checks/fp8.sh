# FP8 on one rank, under LoRA and with its gathers between two, against the CPU.
# A last bit may tip a value's code, so the runs follow less closely than in bf16.
llama='{"model_type": "llama", "vocab_size": 256, "max_position_embeddings": 64, "num_hidden_layers": 2,
  "num_attention_heads": 2, "hidden_size": 64, "intermediate_size": 176}'
echo "$llama" >llama.json
declare -A options=(
  [gpt2]="1 --set gradient_accumulation_steps=3"
  [gathered]="2 --set model.config=$PWD/llama.json"
  [lora]="1 --set model.config=$PWD/llama.json --set model.lora.r=8"
)
runs=()
for name in "${!options[@]}"; do
  mkdir "$name"
  (
    cd "$name"
    read -r ranks rest <<<"${options[$name]}"
    read -ra settings <<<"--set bf16.enabled=true --set fp8.enabled=true $rest"
    "$zero4j" train "$job" "${settings[@]}" --device cuda --ranks "$ranks" --output gpu
    follows_cpu 1e-2 "$ranks" "$job" "${settings[@]}"
  ) >"$name.log" 2>&1 &
  runs+=($!)
done
status=0
for run in "${runs[@]}"; do wait "$run" || status=$?; done
cat gpt2.log lora.log gathered.log
exit "$status"
