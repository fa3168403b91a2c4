"""Times training in stock PyTorch, with fused AdamW and clipping, and prints one line of JSON.

On a GPU it trains in bf16 over fp32 masters: under FSDP2 with --shard, and otherwise under autocast, where --graph
replays the whole step as one CUDA graph. On the CPU it trains in fp32.
`zero4j bench peers` starts it, once for each rank, with RANK, WORLD_SIZE and MASTER_PORT set.
"""

import argparse
import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from itertools import pairwise
from pathlib import Path

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

import fp8
import models

WARM_UP_STEPS = 3
Work = Callable[[], object]


def median_millis(work: Work, times: int, gpu: bool) -> float:
    """On a GPU the host never waits between steps: it may run ahead, as zero4j's does."""
    marks = []
    for _ in range(WARM_UP_STEPS + times):
        work()
        marks.append(torch.cuda.current_stream().record_event(torch.cuda.Event(enable_timing=True)) if gpu else time.perf_counter())
    if gpu:
        torch.cuda.synchronize()
    spans = pairwise(marks[WARM_UP_STEPS - 1 :])
    return statistics.median(start.elapsed_time(end) if gpu else 1e3 * (end - start) for start, end in spans)


def captured(work: Work) -> Work:
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(WARM_UP_STEPS):
            work()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        work()
    return graph.replay


def fastest_attention(config: dict, args: argparse.Namespace) -> SDPBackend:
    """Timed as the step will run it, since at a small batch the launches cost more than the kernels."""
    heads = config.get("n_head") or config["num_attention_heads"]
    shape = (args.batch, heads, args.length, (config.get("n_embd") or config["hidden_size"]) // heads)

    def millis(backend: SDPBackend) -> float:
        q, k, v = (torch.randn(shape, device="cuda", dtype=torch.bfloat16, requires_grad=True) for _ in range(3))

        def passes() -> None:
            for _ in range(10):
                torch.autograd.grad(F.scaled_dot_product_attention(q, k, v, is_causal=True), (q, k, v), q.detach())

        with sdpa_kernel(backend):
            return median_millis(captured(passes) if args.graph else passes, 5, gpu=True)

    return min((SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION), key=millis)


def shard(model: nn.Module, offload: bool) -> None:
    from torch.distributed.fsdp import CPUOffloadPolicy, MixedPrecisionPolicy, OffloadPolicy, fully_shard

    dist.init_process_group("cuda:nccl,cpu:gloo")
    precision = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.bfloat16)
    placement = CPUOffloadPolicy() if offload else OffloadPolicy()
    for part in (*model.blocks, model):
        # FSDP2 is fastest if it gathers weights only once a step.
        fully_shard(part, mp_policy=precision, offload_policy=placement, reshard_after_forward=False)


def wait_for_turn(config: dict) -> None:
    """Imports take seconds, so all peers make them together, and then leave the machine alone until they read a line."""
    modules = ["torch._inductor.compile_fx", "torch.distributed.fsdp"]
    if config["model_type"] == "llama":
        modules += ["transformers.models.llama.modeling_llama", "transformers.models.auto.modeling_auto"]
    for module in modules:
        importlib.import_module(module)
    print("ready", flush=True)
    if not sys.stdin.readline():
        sys.exit("the benchmark ended before this run's turn")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, help="the model's config.json")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    for number in ("--batch", "--length", "--steps"):
        parser.add_argument(number, type=int, required=True)
    for flag in ("--shard", "--compile", "--graph", "--offload", "--fp8"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--lora", type=int, default=0, metavar="RANK", help="train PEFT adapters on all linear layers of a Llama")
    parser.add_argument("--wait", action="store_true", help="start when a line comes on standard input")
    parser.add_argument("--precompile", action="store_true", help="only fill Inductor's cache, with a model of two blocks")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    config, gpu = json.loads(args.config.read_text()), args.device == "cuda"
    if args.wait:
        wait_for_turn(config)
    if args.precompile:
        config |= {key: 2 for key in ("n_layer", "num_hidden_layers") if key in config}
    attention = fastest_attention(config, args) if gpu and not args.precompile else SDPBackend.CUDNN_ATTENTION

    with torch.device(args.device):
        model = models.build(config, args.lora)
        ids, targets = (torch.randint(config["vocab_size"], (args.batch, args.length)) for _ in range(2))
    if args.fp8:
        fp8.convert(model.blocks)
    if args.compile:
        # A cached block holds the attention that it was compiled with.
        torch.compiler.config.cache_key_tag = attention.name
        model.head_loss = torch.compile(model.head_loss)
        for block in model.blocks:
            block.compile()
    if args.shard:
        shard(model, args.offload)
    if gpu:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=1e-4, weight_decay=0.1, fused=True, capturable=args.graph)

    def passes() -> None:
        with torch.autocast(args.device, torch.bfloat16, enabled=gpu and not args.shard, cache_enabled=False):
            loss = model(ids, targets)
        loss.backward()

    def step() -> None:
        passes()
        nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        optimizer.zero_grad()

    figures = {}
    with sdpa_kernel(attention) if gpu else nullcontext():
        if args.precompile:
            passes()
        else:
            figures["step_ms"] = median_millis(captured(step) if args.graph else step, args.steps, gpu)
    figures["version"] = torch.__version__
    if gpu:
        figures |= {"reserved_bytes": torch.cuda.max_memory_reserved(), "attention": attention.name.lower()}
    if args.shard:
        dist.destroy_process_group()
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
