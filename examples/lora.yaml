# yaml-language-server: $schema=../docs/config.schema.json
# Trains a LoRA adapter for a tiny Llama, in seconds on a CPU.
# Its learning rate and epochs would ruin a pretrained model: for one, follow docs/guide-fine-tuning.md.
# This makes a base that knows capitals, and teaches it currencies:
#   zero4j train examples/fine-tune.yaml --output runs/base
#   zero4j train examples/lora.yaml --set model.path=runs/base/model --output runs/lora
#   zero4j eval examples/lora.yaml --set model.path=runs/base/model --set model.adapter=runs/lora/adapter
#   zero4j merge runs/base/model runs/lora/adapter runs/merged
model:
  # The shape of that base, with fresh weights, until model.path replaces it.
  config: {model_type: llama, vocab_size: 256, max_position_embeddings: 128, num_hidden_layers: 2,
           num_attention_heads: 4, num_key_value_heads: 2, hidden_size: 64, intermediate_size: 128}
  # A base this small cannot learn the answers through a frozen head. A real one needs no modules_to_save.
  lora: {r: 16, lora_alpha: 32, target_modules: all-linear, modules_to_save: [lm_head]}
data:
  path: currencies.jsonl
  prompt: [instruction, input]
  completion: output
  sequence_length: 48
train:
  epochs: 80

train_batch_size: 8
optimizer: {type: AdamW, params: {lr: 5e-3}}
scheduler: {type: WarmupCosineLR, params: {warmup_num_steps: 5, total_num_steps: auto}}
bf16: {enabled: auto}
