# FP8 on one rank, under LoRA and with its gathers between two, against the CPU.
# A last bit may tip a value's code, so the runs follow less closely than in bf16.
echo '{"model_type": "llama", "vocab_size": 256, "max_position_embeddings": 64, "num_hidden_layers": 2,
  "num_attention_heads": 2, "hidden_size": 64, "intermediate_size": 176}' >llama.json
fp8="bf16.enabled=true fp8.enabled=true"
all_follow_cpu \
  "gpt2 1e-2 1 $fp8 gradient_accumulation_steps=3" \
  "gathered 1e-2 2 $fp8 model.config=$PWD/llama.json" \
  "lora 1e-2 1 $fp8 model.config=$PWD/llama.json model.lora.r=8"
