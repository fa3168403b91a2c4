"""Times training in PyTorch, with fused AdamW and clipping, and prints one line of JSON.

On a GPU it runs under FSDP2, in bf16 over fp32 masters; on the CPU, unsharded in fp32.
`zero4j bench peers` starts it, once for each rank, with RANK, WORLD_SIZE and MASTER_PORT set.
"""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

import models

WARM_UP_STEPS = 3


def median_seconds(work: Callable[[], object], times: int) -> float:
    seconds = []
    for _ in range(WARM_UP_STEPS + times):
        start = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[WARM_UP_STEPS:])


def fastest_attention(config: dict, batch: int, length: int) -> SDPBackend:
    heads = config.get("n_head") or config["num_attention_heads"]
    size = (config.get("n_embd") or config["hidden_size"]) // heads
    q, k, v = (torch.randn(batch, heads, length, size, device="cuda", dtype=torch.bfloat16, requires_grad=True) for _ in range(3))

    def seconds(backend: SDPBackend) -> float:
        def passes() -> None:
            for _ in range(10):
                F.scaled_dot_product_attention(q, k, v, is_causal=True).backward(q.detach())

        with sdpa_kernel(backend):
            return median_seconds(passes, 5)

    return min((SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION), key=seconds)


def shard(model: nn.Module, args: argparse.Namespace) -> None:
    from torch.distributed.fsdp import CPUOffloadPolicy, MixedPrecisionPolicy, OffloadPolicy, fully_shard

    policies = {
        "mp_policy": MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.bfloat16),
        "offload_policy": CPUOffloadPolicy() if args.offload else OffloadPolicy(),
        "reshard_after_forward": False if args.keep_gathered else None,
    }
    if args.compile:
        model.head_loss = torch.compile(model.head_loss)
    for block in model.blocks:
        if args.compile:
            block.compile()
        fully_shard(block, **policies)
    fully_shard(model, **policies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, help="the model's config.json")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    for number in ("--batch", "--length", "--steps"):
        parser.add_argument(number, type=int, required=True)
    for flag in ("--compile", "--offload", "--keep-gathered"):
        parser.add_argument(flag, action="store_true")
    args = parser.parse_args()
    config, gpu = json.loads(args.config.read_text()), args.device == "cuda"

    with torch.device(args.device):
        model = models.build(config)
    if gpu:
        dist.init_process_group("cuda:nccl,cpu:gloo")
        attention = fastest_attention(config, args.batch, args.length)
        shard(model, args)
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, weight_decay=0.1, fused=True)

    def step() -> None:
        tokens = torch.randint(config["vocab_size"], (args.batch, args.length + 1), device=args.device)
        model(tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    with sdpa_kernel(attention) if gpu else nullcontext():
        figures = {"step_ms": 1e3 * median_seconds(step, args.steps), "version": torch.__version__}
    if gpu:
        figures |= {"reserved_bytes": torch.cuda.max_memory_reserved(), "attention": attention.name.lower()}
        dist.destroy_process_group()
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps(figures))


if __name__ == "__main__":
    main()
