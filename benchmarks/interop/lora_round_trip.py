#!/usr/bin/env python3
"""Tunes folders that Transformers saved with LoRA, and checks the adapters with PEFT's own code.

Usage, from the project's root: benchmarks/interop/lora_round_trip.py FILE [--device cuda] [--only CASE...].
It needs torch, transformers and peft, and no network. ZERO4J names another launcher.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from peft import PeftModel, get_peft_model_state_dict
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForCausalLM

LENGTH, STEPS, HELD_OUT = 128, 12, 8
TOLERANCE = {"fp32": 2e-5, "bf16": 3e-3}
PATIENCE_SECONDS = 240

# Weights this large make attention sharp, so that a wrong angle or window shows in the loss.
COMMON = dict(vocab_size=256, bos_token_id=0, eos_token_id=0, pad_token_id=None, initializer_range=0.06)
DECODER = COMMON | dict(hidden_size=256, intermediate_size=512, num_hidden_layers=2, num_attention_heads=4, num_key_value_heads=2)
DECODER |= dict(max_position_embeddings=256)
STRETCHED = dict(rope_theta=1e4, original_max_position_embeddings=64)
YARN = STRETCHED | dict(rope_type="yarn", factor=4.0)
LONGROPE = STRETCHED | dict(rope_type="longrope", partial_rotary_factor=0.75)
LONGROPE |= dict(short_factor=[1 + i / 100 for i in range(24)], long_factor=[1 + i / 4 for i in range(24)])
PHI = DECODER | dict(partial_rotary_factor=0.75, original_max_position_embeddings=64, rope_parameters=LONGROPE)
GEMMA = DECODER | dict(head_dim=256, sliding_window=32, layer_types=["sliding_attention", "full_attention"])
VISION = dict(hidden_size=32, intermediate_size=64, num_hidden_layers=1, num_attention_heads=2, image_size=28, patch_size=14)


@dataclass(frozen=True)
class Case:
    family: str
    config: dict
    precision: str
    lora: dict = field(default_factory=dict)
    merge: bool = False


CASES = {
    "gpt2": Case("gpt2", COMMON | dict(n_embd=256, n_layer=2, n_head=4), "fp32", merge=True),
    "llama": Case("llama", DECODER, "bf16", dict(target_modules=["q_proj", "v_proj"], use_rslora=True, lora_dropout=0.1)),
    "qwen3-yarn-tied": Case(
        "qwen3",
        DECODER | dict(head_dim=64, tie_word_embeddings=True, rope_parameters=YARN),
        "fp32",
        dict(modules_to_save=["embed_tokens", "lm_head"]),
        merge=True,
    ),
    "mistral-window": Case("mistral", DECODER | dict(sliding_window=48), "bf16"),
    "phi3-longrope-partial": Case("phi3", PHI, "fp32"),
    "gemma3-head-256": Case("gemma3_text", GEMMA, "bf16"),
    "gemma3-multimodal": Case("gemma3", dict(text_config=GEMMA | dict(head_dim=64), vision_config=VISION, mm_tokens_per_image=4), "fp32"),
}


def save_model(case: Case, folder: Path) -> None:
    torch.manual_seed(1)
    # A copy, since Transformers changes the dicts that it is given.
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(case.family, **json.loads(json.dumps(case.config))))
    with torch.no_grad():
        for weight in model.parameters():
            if weight.dim() == 1:  # zero biases and unit gains would hide a missing term
                weight.add_(0.1 * torch.randn_like(weight))
    model.save_pretrained(folder)


def zero4j(*words: object) -> None:
    command = [os.environ.get("ZERO4J", "bin/zero4j"), *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    if done.returncode:
        raise RuntimeError(f"zero4j {words[0]} ended with {done.returncode}: {done.stderr}")


def fine_tune(case: Case, ids: Path, device: str, folder: Path) -> None:
    job = {
        "model": {"path": "base", "lora": {"r": 8, "lora_alpha": 16, **case.lora}},
        "data": {"path": str(ids), "format": "uint16", "sequence_length": LENGTH, "holdout": HELD_OUT},
        "train": {"steps": STEPS, "sample_tokens": 0},
        "train_batch_size": 4,
        "optimizer": {"type": "AdamW", "params": {"lr": 2e-3}},
        "bf16": {"enabled": case.precision == "bf16"},
        "zero_optimization": {"stage": 3},
    }
    (folder / "job.json").write_text(json.dumps(job))
    zero4j("train", folder / "job.json", "--device", device, "--ranks", 1, "--output", folder / "run")
    if case.merge:
        zero4j("merge", folder / "base", folder / "run" / "adapter", folder / "merged")


def load(folder: Path) -> torch.nn.Module:
    model, keys = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    if any(keys.values()):
        raise RuntimeError(f"{folder.name} does not load whole: {keys}")
    return model


def loss_of(model: torch.nn.Module, samples: torch.Tensor) -> float:
    with torch.no_grad():
        logits = model.eval()(input_ids=samples[:, :-1], use_cache=False).logits
        return F.cross_entropy(logits.flatten(0, 1).double(), samples[:, 1:].flatten()).item()


def require_whole(model: PeftModel, adapter: Path) -> None:
    """PEFT only warns of a tensor that it misses, and passes over one that it has no place for."""
    stored, held = load_file(adapter / "adapter_model.safetensors"), get_peft_model_state_dict(model, save_embedding_layers=False)
    wrong = stored.keys() ^ held.keys() or {name for name in stored if not torch.equal(stored[name], held[name])}
    if wrong:
        raise RuntimeError(f"PEFT does not hold what we wrote, in {len(wrong)} tensors such as {sorted(wrong)[:4]}")


def check(case: Case, samples: torch.Tensor, folder: Path) -> bool:
    first, *_, last = (json.loads(line)["loss"] for line in (folder / "run" / "eval.jsonl").read_text().splitlines())
    base = load(folder / "base")
    before = loss_of(base, samples)
    adapted = PeftModel.from_pretrained(base, str(folder / "run" / "adapter"), torch_device="cpu")
    require_whole(adapted, folder / "run" / "adapter")
    after = loss_of(adapted, samples)
    apart = {"base": first / before - 1, "adapter": last / after - 1}
    if case.merge:
        apart["merged"] = loss_of(load(folder / "merged"), samples) / after - 1
    tolerance = TOLERANCE[case.precision]
    good = all(abs(each) < tolerance for each in apart.values()) and after < before * (1 - 10 * tolerance)
    said = ", ".join(f"{name} {abs(each):.1e}" for name, each in apart.items())
    print(f"{folder.name} in {case.precision}: held-out loss {before:.4f} to {after:.4f}; relative difference: {said}; {'ok' if good else 'WRONG'}")
    return good


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="text of 20 kB or more, whose bytes are the ids")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    warnings.filterwarnings("ignore", module="peft")
    ids = np.fromfile(arguments.file, np.uint8)
    samples = torch.from_numpy(ids).long().unfold(0, LENGTH + 1, LENGTH)[-HELD_OUT:]
    failed, runs = [], {}

    def report(name: str) -> None:
        print(f"{name}: FAILED\n{traceback.format_exc()}")
        failed.append(name)

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(max(1, (os.cpu_count() or 1) // 2)) as pool:
        ids.astype("<u2").tofile(tokens := Path(scratch, "ids.bin"))
        for name in arguments.only:
            try:
                save_model(CASES[name], Path(scratch, name, "base"))
                runs[name] = pool.submit(fine_tune, CASES[name], tokens, arguments.device, Path(scratch, name))
            except Exception:
                report(name)
        for name, training in runs.items():
            try:
                training.result()
                if not check(CASES[name], samples, Path(scratch, name)):
                    failed.append(name)
            except Exception:
                report(name)
    total = len(arguments.only)
    print(f"{total - len(failed)} of {total} adapters agree with PEFT on Transformers {transformers.__version__}", *failed, sep="; not ")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
