# yaml-language-server: $schema=../docs/config.schema.json
# Fine-tunes a Hugging Face folder on Alpaca-style records:
#   zero4j train examples/fine-tune.yaml --set model.path=Qwen2.5-0.5B --set data.path=alpaca.json
# With preview in place of train, it shows what the model will see.
# As it stands it trains a tiny fresh Llama on the bytes of a few records, in seconds.
model:
  config: {model_type: llama, vocab_size: 256, max_position_embeddings: 128, num_hidden_layers: 2,
           num_attention_heads: 4, num_key_value_heads: 2, hidden_size: 64, intermediate_size: 128}
  no_decay: ["*norm"]
data:
  path: capitals.jsonl
  prompt: [instruction, input]
  completion: output
  sequence_length: 48  # raise it for real data
train:
  epochs: 40           # 1 to 3 for a trained model
  eval_every: 20

train_batch_size: 8
optimizer: {type: AdamW, params: {lr: 5e-3, weight_decay: 0.1}}  # about 1e-5 for a trained model
scheduler: {type: WarmupCosineLR, params: {warmup_num_steps: 5, total_num_steps: auto}}
bf16: {enabled: auto}
zero_optimization: {stage: 3}
tensorboard: {enabled: true}
