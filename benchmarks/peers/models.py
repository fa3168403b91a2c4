"""The peer's models. Each has `blocks` to shard, a `head_loss` to compile, and returns its loss."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Block(nn.Module):
    def __init__(self, heads: int, width: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        batch, seq, width = x.shape
        parts = self.qkv(self.norm1(x)).split(width, dim=2)
        q, k, v = (p.view(batch, seq, self.heads, -1).transpose(1, 2) for p in parts)
        seen = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(seen.transpose(1, 2).reshape(batch, seq, width))
        return x + self.down(F.gelu(self.up(self.norm2(x)), approximate="tanh"))


def head_loss(x: Tensor, table: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(F.linear(x, table).flatten(0, 1).float(), targets.flatten())


class Gpt2(nn.Module):
    def __init__(self, config: dict) -> None:
        super().__init__()
        layers, heads, width = config["n_layer"], config["n_head"], config["n_embd"]
        vocabulary = -(-config["vocab_size"] // 128) * 128  # padded, as tuned trainers do
        self.head_loss = head_loss
        self.tokens, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(config["n_positions"], width)
        self.blocks = nn.ModuleList(Block(heads, width) for _ in range(layers))
        self.norm = nn.LayerNorm(width)
        for weight in self.parameters():
            if weight.dim() == 2:
                nn.init.normal_(weight, std=0.02)

    def forward(self, ids: Tensor, targets: Tensor) -> Tensor:
        x = self.tokens(ids) + self.positions(torch.arange(ids.shape[1], device=ids.device))
        for block in self.blocks:
            x = block(x)
        return self.head_loss(self.norm(x), self.tokens.weight, targets)


class Llama(nn.Module):
    """Transformers' own layers, under a loss that can be compiled together with the head."""

    def __init__(self, config: dict, lora_rank: int) -> None:
        super().__init__()
        from transformers import AutoConfig, AutoModelForCausalLM

        settings = AutoConfig.for_model(**{**config, "use_cache": False})
        dtype = torch.bfloat16 if lora_rank else torch.float32  # a frozen base needs no masters
        self.inner = AutoModelForCausalLM.from_config(settings, attn_implementation="sdpa", dtype=dtype)
        if lora_rank:
            from peft import LoraConfig, get_peft_model

            # It changes the model in place, and keeps the adapters in fp32.
            get_peft_model(self.inner, LoraConfig(r=lora_rank, lora_alpha=2 * lora_rank, target_modules="all-linear"))
        self.head_loss = head_loss

    @property
    def blocks(self) -> nn.ModuleList:
        return self.inner.model.layers

    def forward(self, ids: Tensor, targets: Tensor) -> Tensor:
        # The model's own forward waits for the GPU to see whether it needs a mask, and builds one if it is being captured.
        decoder = self.inner.model
        x = decoder.embed_tokens(ids)
        angles = decoder.rotary_emb(x, torch.arange(ids.shape[1], device=ids.device).unsqueeze(0))
        for block in self.blocks:
            x = block(x, position_embeddings=angles)
        return self.head_loss(decoder.norm(x), self.inner.lm_head.weight, targets)


def build(config: dict, lora_rank: int) -> nn.Module:
    return Gpt2(config) if config["model_type"] == "gpt2" else Llama(config, lora_rank)
