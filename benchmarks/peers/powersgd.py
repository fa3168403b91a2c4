"""Times gpt2-124m on two NCCL ranks that share a GPU and talk over sockets.

It prints zero4j at stage 0, exact and with PowerSGD, and then PyTorch's DDP with its PowerSGD hook: compiled blocks,
bf16 over fp32 masters, fused AdamW and clipping, and the fastest of several ways to bucket.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

MODEL = {"model_type": "gpt2", "n_layer": 12, "n_head": 12, "n_embd": 768, "n_positions": 1024, "vocab_size": 50257}
LENGTH, RANKS, WARM_UP_STEPS = 1024, 2, 5
# DDP's bucket in MiB, and whether the hook batches tensors of one shape. The first is the default.
BUCKETINGS = ((25, False), (128, True), (1024, True))
TIMEOUT_SECONDS = 600


def time_zero4j(args: argparse.Namespace, compression: dict) -> float:
    job = {
        "model": {"preset": "gpt2-124m", "dropout": 0},
        "data": {"format": "random", "sequence_length": LENGTH},
        "train": {"steps": WARM_UP_STEPS + args.steps, "export": False},
        "train_micro_batch_size_per_gpu": args.batch,
        "bf16": {"enabled": True},
        "zero_optimization": {"stage": 0, "overlap_comm": True},
        "gradient_compression": compression,
        "optimizer": {"type": "AdamW", "params": {"lr": 1e-4, "weight_decay": 0.1}},
        "gradient_clipping": 1.0,
    }
    with tempfile.TemporaryDirectory() as folder:
        file, output = Path(folder, "job.json"), Path(folder, "run")
        file.write_text(json.dumps(job))
        command = [args.zero4j, "train", file, "--device", "cuda", "--ranks", str(RANKS), "--output", output]
        run = subprocess.run(command, env=os.environ | {"ZERO4J_SHARE_GPU": "1"}, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
        if run.returncode != 0:
            sys.exit(run.stdout + run.stderr)
        rows = [json.loads(line) for line in (output / "metrics.jsonl").read_text().splitlines()]
        sent = json.loads((output / "summary.json").read_text())["sent_bytes_per_step"]["per_rank"]
    millis = statistics.median(row["step_ms"] for row in rows[WARM_UP_STEPS:])
    print(f"zero4j, compression {compression['type']}: {millis:.1f} ms, {sent / 1e6:.1f} MB from each rank", flush=True)
    return millis


def run_ddp_rank(args: argparse.Namespace) -> None:
    """Rank 0 prints a line of JSON for each way to bucket."""
    import torch
    import torch.distributed as dist
    from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook as hooks
    from torch.nn.attention import SDPBackend, sdpa_kernel

    import models
    from peer import median_millis

    dist.init_process_group("nccl")
    torch._dynamo.config.optimize_ddp = False  # each block is a graph of its own already
    head_loss = torch.compile(models.head_loss)
    ids, targets = torch.randint(MODEL["vocab_size"], (2, args.batch, LENGTH), device="cuda")

    def time(megabytes: int, batched: bool) -> float:
        with torch.device("cuda"):
            model = models.build(MODEL, lora_rank=0)
        model.head_loss = head_loss
        for block in model.blocks:
            block.compile()
        ddp = torch.nn.parallel.DistributedDataParallel(model, bucket_cap_mb=megabytes, gradient_as_bucket_view=True)
        state = hooks.PowerSGDState(None, args.rank, start_powerSGD_iter=2, batch_tensors_with_same_shape=batched)
        ddp.register_comm_hook(state, hooks.powerSGD_hook)
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, weight_decay=0.1, fused=True)

        def step() -> None:
            with torch.autocast("cuda", torch.bfloat16):
                loss = ddp(ids, targets)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()

        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            step()  # with the warm-up's three, two steps are compressed before the timing starts
            return median_millis(step, args.steps, gpu=True)

    for megabytes, batched in BUCKETINGS:
        millis = time(megabytes, batched)
        if dist.get_rank() == 0:
            print(json.dumps({"megabytes": megabytes, "millis": millis, "version": torch.__version__}), flush=True)
    dist.destroy_process_group()


def time_ddp() -> float:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = {"WORLD_SIZE": str(RANKS), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    shared |= {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
    ranks = [
        subprocess.Popen(
            [sys.executable, *sys.argv, "--ddp-rank"],
            env=os.environ | shared | {"RANK": str(rank), "NCCL_HOSTID": f"node-{rank}"},
            stdout=subprocess.PIPE if rank == 0 else subprocess.DEVNULL,
            text=True,
        )
        for rank in range(RANKS)
    ]
    try:
        lines = ranks[0].communicate(timeout=TIMEOUT_SECONDS)[0].splitlines()
    finally:
        for rank in ranks:
            rank.kill()
    if ranks[0].returncode != 0:
        sys.exit("PyTorch's run failed")
    rows = [json.loads(line) for line in lines if line.startswith("{")]
    for row in rows:
        print(f"PyTorch {row['version']}, DDP with the hook, buckets of {row['megabytes']} MiB: {row['millis']:.1f} ms", flush=True)
    return min(row["millis"] for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zero4j", help="the launcher, such as bin/zero4j")
    parser.add_argument("--rank", type=int, default=4, help="of PowerSGD")
    parser.add_argument("--batch", type=int, default=8, help="sequences on each rank")
    parser.add_argument("--steps", type=int, default=12, help="that are timed")
    parser.add_argument("--ddp-rank", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.ddp_rank:
        return run_ddp_rank(args)
    exact = time_zero4j(args, {"type": "none"})
    ours = time_zero4j(args, {"type": "powersgd", "rank": args.rank, "start_step": 3})
    print(f"PowerSGD of rank {args.rank} is {exact / ours:.2f} times as fast as exact, and {time_ddp() / ours:.2f} times as fast as PyTorch's")


if __name__ == "__main__":
    main()
