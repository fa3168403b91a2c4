# A model whose shapes Hopper's kernels serve, whole and under LoRA, in bf16 and FP8, against the CPU.
echo '{"model_type": "llama", "vocab_size": 256, "max_position_embeddings": 128, "num_hidden_layers": 2,
  "num_attention_heads": 2, "num_key_value_heads": 1, "hidden_size": 128, "intermediate_size": 2048}' >llama.json
whole="model.config=$PWD/llama.json data.sequence_length=128 train_micro_batch_size_per_gpu=16 bf16.enabled=true"
all_follow_cpu \
  "bf16 2e-3 1 $whole" \
  "bf16-lora 2e-3 1 $whole model.lora.r=16" \
  "fp8 1e-2 1 $whole fp8.enabled=true" \
  "fp8-lora 1e-2 1 $whole fp8.enabled=true model.lora.r=16"
