# yaml-language-server: $schema=../docs/config.schema.json
# Trains a tiny fresh Llama on prompts and completions, in seconds on a CPU.
# Its learning rate and epochs would ruin a pretrained model: for one, follow docs/guide-fine-tuning.md.
model:
  config: {model_type: llama, vocab_size: 256, max_position_embeddings: 128, num_hidden_layers: 2,
           num_attention_heads: 4, num_key_value_heads: 2, hidden_size: 64, intermediate_size: 128}
  no_decay: ["*norm"]
data:
  path: capitals.jsonl
  prompt: [instruction, input]
  completion: output
  sequence_length: 48
train:
  epochs: 40
  eval_every: 20

train_batch_size: 8
optimizer: {type: AdamW, params: {lr: 5e-3, weight_decay: 0.1}}
scheduler: {type: WarmupCosineLR, params: {warmup_num_steps: 5, total_num_steps: auto}}
bf16: {enabled: auto}
zero_optimization: {stage: 3}
tensorboard: {enabled: true}
