#!/usr/bin/env python3
"""Fine-tunes folders that Transformers saved, and checks the results with Transformers' own code.

Usage, from the project's root: benchmarks/interop/round_trip.py TEXT_FILE [--device cuda].
It needs torch, transformers and tensorboard, and no network. ZERO4J names another launcher.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tokenizers import ByteLevelBPETokenizer, Tokenizer
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

VOCABULARY, LENGTH, STEPS, HELD_OUT = 1000, 128, 20, 16
LLAMA = dict(hidden_size=256, intermediate_size=512, num_hidden_layers=2, num_attention_heads=4, num_key_value_heads=2)
FAMILIES = {"gpt2": dict(n_embd=256, n_layer=2, n_head=4), "llama": LLAMA, "qwen2": LLAMA}
TOLERANCE = {"fp32": 1e-5, "bf16": 2e-3}
PATIENCE_SECONDS = 600


def train_tokenizer(text: Path) -> Tokenizer:
    bpe = ByteLevelBPETokenizer()
    bpe.train([str(text)], vocab_size=VOCABULARY, special_tokens=["</s>"], show_progress=False)
    return Tokenizer.from_str(bpe.to_str())


def save_model(family: str, tokenizer: Tokenizer, folder: Path) -> None:
    torch.manual_seed(1)
    config = AutoConfig.for_model(family, vocab_size=VOCABULARY, bos_token_id=0, eos_token_id=0, **FAMILIES[family])
    AutoModelForCausalLM.from_config(config).save_pretrained(folder, max_shard_size="2MB")
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="</s>").save_pretrained(folder)


def fine_tune(model: Path, text: Path, precision: str, device: str, folder: Path) -> None:
    folder.mkdir()
    job = {
        "model": {"path": str(model)},
        "data": {"path": str(text), "format": "text", "sequence_length": LENGTH, "holdout": HELD_OUT, "cache": "tokens"},
        "train": {"steps": STEPS, "sample_tokens": 0},
        "train_batch_size": 8,
        "optimizer": {"type": "AdamW", "params": {"lr": 1e-3}},
        "bf16": {"enabled": precision == "bf16"},
        "zero_optimization": {"stage": 3},
        "tensorboard": {"enabled": True},
    }
    (folder / "job.json").write_text(json.dumps(job))
    launcher = os.environ.get("ZERO4J", "bin/zero4j")
    command = [launcher, "train", str(folder / "job.json"), "--device", device, "--ranks", "1", "--output", str(folder / "run")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    if done.returncode:
        sys.exit(done.stderr)


def losses(file: Path) -> list[float]:
    return [json.loads(line)["loss"] for line in file.read_text().splitlines()]


def held_out_loss(folder: Path, ids: list[int]) -> float:
    """The loss on the last samples, of a folder that must load with every key in its place."""
    model, keys = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    if any(keys.values()):
        sys.exit(f"{folder} does not load whole: {keys}")
    samples = torch.tensor(ids).unfold(0, LENGTH + 1, LENGTH)[-HELD_OUT:]
    with torch.no_grad():
        return F.cross_entropy(model(samples[:, :-1]).logits.flatten(0, 1), samples[:, 1:].flatten()).item()


def cached_ids(cache: Path) -> list[int]:
    """An entry ends with three big-endian longs, of which the first counts the bytes of its ids."""
    entry = next(cache.glob("*.ids")).read_bytes()
    return np.frombuffer(entry[: int.from_bytes(entry[-24:-16], "big")], "<u2").tolist()


def check(model: Path, ids: list[int], precision: str, folder: Path) -> bool:
    run = folder / "run"
    ours = losses(run / "eval.jsonl")
    before, after = held_out_loss(model, ids), held_out_loss(run / "model", ids)
    apart = max(abs(ours[0] / before - 1), abs(ours[-1] / after - 1))
    events = EventAccumulator(str(next(run.rglob("events.out.tfevents*")))).Reload()
    plotted = [event.value for event in events.Scalars("Train/Samples/train_loss")]
    verdicts = {
        "loss": apart < TOLERANCE[precision] and after < before,
        "ids": cached_ids(folder / "tokens") == ids,
        "events": all(math.isclose(a, b, rel_tol=1e-6) for a, b in zip(plotted, losses(run / "metrics.jsonl"), strict=True)),
    }
    said = ", ".join(f"{name} {'ok' if good else 'WRONG'}" for name, good in verdicts.items())
    print(f"{folder.name}: held-out loss {before:.4f} to {after:.4f}, relative difference {apart:.1e}; {said}")
    return all(verdicts.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="UTF-8 text of 100 kB or more")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    text = arguments.text.resolve()
    tokenizer = train_tokenizer(text)
    ids = tokenizer.encode(text.read_text(encoding="utf-8")).ids
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(max(1, os.cpu_count() // 4)) as pool:
        runs = []
        for family in FAMILIES:
            model = Path(scratch, family)
            save_model(family, tokenizer, model)
            for precision in TOLERANCE:
                folder = Path(scratch, f"{family}-{precision}")
                runs.append((pool.submit(fine_tune, model, text, precision, arguments.device, folder), model, precision, folder))
        passed = 0
        for training, model, precision, folder in runs:
            training.result()
            passed += check(model, ids, precision, folder)
    print(f"{passed} of {len(runs)} round trips agree with Transformers {transformers.__version__}")
    sys.exit(0 if passed == len(runs) else 1)


if __name__ == "__main__":
    main()
