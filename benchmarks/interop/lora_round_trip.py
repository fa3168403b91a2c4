#!/usr/bin/env python3
"""Tunes folders that Transformers saved with LoRA on chat data, and checks loss and greedy text with PEFT's own code.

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

import torch
import transformers
from peft import PeftModel, get_peft_model_state_dict
from safetensors.torch import load_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

LENGTH, STEPS, HELD_OUT, NEW_TOKENS, VOCABULARY = 128, 12, 8, 16, 384
UNCOUNTED = -100
PROMPT = "rank"
TEMPLATE = (
    "{% for turn in messages %}<|turn|>{{ turn.role + '\\n' + turn.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>{{ 'assistant\\n' }}{% endif %}"
)
TOLERANCE = {"fp32": 2e-5, "bf16": 3e-3}
PATIENCE_SECONDS = 240

# Weights this large make attention sharp, so that a wrong angle or window shows in the loss.
COMMON = dict(vocab_size=VOCABULARY, bos_token_id=0, eos_token_id=0, pad_token_id=None, initializer_range=0.06)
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


def make_tokenizer(text: str) -> PreTrainedTokenizerFast:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=VOCABULARY, special_tokens=["<|end|>", "<|turn|>"], initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([text], trainer)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|end|>", chat_template=TEMPLATE)


def make_chats(text: str) -> list[list[dict]]:
    """Conversations of two questions of a word, and two answers of twelve."""
    words = [word for word in text.split() if word.isascii() and word.isalpha() and len(word) < 6][: 400 * 26]
    starts = range(0, len(words) - 12, 13)
    pairs = [[{"role": "user", "content": words[at]}, {"role": "assistant", "content": " ".join(words[at + 1 : at + 13])}] for at in starts]
    return [first + second for first, second in zip(pairs[::2], pairs[1::2])]


def encode(chats: list[list[dict]], tokenizer: PreTrainedTokenizerFast) -> dict[str, torch.Tensor]:
    """Padded rows in which the answers count."""

    def ids_of(turns: list[dict], prompt: bool = False) -> list[int]:
        return tokenizer.apply_chat_template(turns, add_generation_prompt=prompt, return_dict=False)

    ids, labels = torch.zeros(len(chats), LENGTH, dtype=torch.long), torch.full((len(chats), LENGTH), UNCOUNTED)
    for row, chat in enumerate(chats):
        ids[row, : len(ids_of(chat))] = torch.tensor(ids_of(chat))
        for turn in range(1, len(chat), 2):
            answer = slice(len(ids_of(chat[:turn], prompt=True)), len(ids_of(chat[: turn + 1])))
            labels[row, answer] = ids[row, answer]
    return {"ids": ids, "labels": labels}


def save_model(case: Case, folder: Path) -> None:
    torch.manual_seed(1)
    # A copy, since Transformers changes the dicts that it is given.
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(case.family, **json.loads(json.dumps(case.config))))
    with torch.no_grad():
        for weight in model.parameters():
            if weight.dim() == 1:  # zero biases and unit gains would hide a missing term
                weight.add_(0.1 * torch.randn_like(weight))
    model.save_pretrained(folder)


def zero4j(*words: object) -> str:
    command = [os.environ.get("ZERO4J", "bin/zero4j"), *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    if done.returncode:
        raise RuntimeError(f"zero4j {words[0]} ended with {done.returncode}: {done.stderr}")
    return done.stdout


def fine_tune(case: Case, chats: Path, device: str, folder: Path) -> list[int]:
    """Returns the ids of the tuned model's greedy answer."""
    job = {
        "model": {"path": "base", "lora": {"r": 8, "lora_alpha": 16, **case.lora}},
        "data": {"path": str(chats), "sequence_length": LENGTH, "holdout": HELD_OUT},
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
    options = ("--chat", "--max-tokens", NEW_TOKENS, "--dtype", "fp32", "--device", device, "--json")
    return json.loads(zero4j("generate", folder / "base", "--adapter", folder / "run" / "adapter", "--prompt", PROMPT, *options))["ids"]


def load(folder: Path) -> torch.nn.Module:
    model, keys = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    if any(keys.values()):
        raise RuntimeError(f"{folder.name} does not load whole: {keys}")
    return model


def loss_of(model: torch.nn.Module, samples: dict[str, torch.Tensor]) -> float:
    with torch.no_grad():
        logits = model.eval()(input_ids=samples["ids"], use_cache=False).logits[:, :-1]
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1).double(), samples["labels"][:, 1:].flatten()).item()


def answer_of(model: PeftModel, tokenizer: PreTrainedTokenizerFast) -> list[int]:
    prompt = tokenizer.apply_chat_template([{"role": "user", "content": PROMPT}], add_generation_prompt=True, return_tensors="pt")
    whole = model.eval().generate(**prompt, max_new_tokens=NEW_TOKENS, do_sample=False, eos_token_id=0, pad_token_id=0)
    return whole[0, prompt["input_ids"].shape[1] :].tolist()


def require_whole(model: PeftModel, adapter: Path) -> None:
    """PEFT only warns of a tensor that it misses, and passes over one that it has no place for."""
    stored, held = load_file(adapter / "adapter_model.safetensors"), get_peft_model_state_dict(model, save_embedding_layers=False)
    wrong = stored.keys() ^ held.keys() or {name for name in stored if not torch.equal(stored[name], held[name])}
    if wrong:
        raise RuntimeError(f"PEFT does not hold what we wrote, in {len(wrong)} tensors such as {sorted(wrong)[:4]}")


def check(case: Case, samples: dict[str, torch.Tensor], tokenizer: PreTrainedTokenizerFast, answer: list[int], folder: Path) -> bool:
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
    expected = answer_of(adapted, tokenizer)
    good &= answer == expected
    said = ", ".join(f"{name} {abs(each):.1e}" for name, each in apart.items())
    said += f"; the same {len(answer)} greedy tokens" if answer == expected else f"; greedy ids {answer}, not {expected}"
    print(f"{folder.name} in {case.precision}: held-out loss {before:.4f} to {after:.4f}; relative difference: {said}; {'ok' if good else 'WRONG'}")
    return good


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="text of 20 kB or more, whose words make the conversations")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    warnings.filterwarnings("ignore", module="peft")
    text = arguments.file.read_text()
    tokenizer, chats = make_tokenizer(text), make_chats(text)
    samples = encode(chats[-HELD_OUT:], tokenizer)
    failed, runs = [], {}

    def report(name: str) -> None:
        print(f"{name}: FAILED\n{traceback.format_exc()}")
        failed.append(name)

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(max(1, (os.cpu_count() or 1) // 2)) as pool:
        (records := Path(scratch, "chats.jsonl")).write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))
        for name in arguments.only:
            try:
                save_model(CASES[name], Path(scratch, name, "base"))
                tokenizer.save_pretrained(Path(scratch, name, "base"))
                runs[name] = pool.submit(fine_tune, CASES[name], records, arguments.device, Path(scratch, name))
            except Exception:
                report(name)
        for name, training in runs.items():
            try:
                if not check(CASES[name], samples, tokenizer, training.result(), Path(scratch, name)):
                    failed.append(name)
            except Exception:
                report(name)
    total = len(arguments.only)
    print(f"{total - len(failed)} of {total} adapters agree with PEFT on Transformers {transformers.__version__}", *failed, sep="; not ")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
