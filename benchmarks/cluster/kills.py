#!/usr/bin/env python3
"""Kills a small job at random moments, and checks that it ends as an unbroken run does.

Usage, from the project's root: benchmarks/cluster/kills.py [KILLS]. ZERO4J names another launcher.
"""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

JOB = Path(__file__).resolve().parents[2] / "trainer/src/test/resources/checkpoint-format-1/job.json"
TRAIN = [os.environ.get("ZERO4J", "bin/zero4j"), "train", str(JOB), "--device", "cpu", "--ranks", "2"]
SAVING = ["--set", "train.save_every=1", "--set", "train.keep=2", "--set", "train.resume=true"]
PATIENCE_SECONDS = 300


def command(output: Path, steps: int, *more: str) -> list[str]:
    return [*TRAIN, "--output", str(output), "--set", f"train.steps={steps}", *more]


def newest(output: Path) -> int:
    return max((int(path.name.removeprefix("step-")) for path in output.glob("checkpoints/step-*")), default=0)


def losses(output: Path) -> list[tuple[int, float]]:
    return [(row["step"], row["loss"]) for row in map(json.loads, (output / "metrics.jsonl").read_text().splitlines())]


def kill_once(output: Path, log: Path, chance: random.Random) -> None:
    """Every fifth kill comes while the job starts or loads, and the others while it steps and saves."""
    before, start = newest(output), time.monotonic()
    with log.open("w") as err:
        job = subprocess.Popen(command(output, 10**6, *SAVING), stderr=err, start_new_session=True)
    try:
        if chance.random() < 0.2:
            time.sleep(chance.uniform(0, 4))
        else:
            while newest(output) <= before and job.poll() is None and time.monotonic() - start < PATIENCE_SECONDS:
                time.sleep(0.05)
            time.sleep(chance.uniform(0, 0.5))
        assert job.poll() is None, log.read_text()
        seen = newest(output)
    finally:
        if job.poll() is None:
            os.killpg(job.pid, signal.SIGKILL)
        job.wait()
    assert newest(output) >= max(seen, before), "a finished checkpoint was lost"
    assert "falling back" not in log.read_text(), log.read_text()


def main() -> None:
    kills, chance, in_saves = int(sys.argv[1]) if sys.argv[1:] else 50, random.Random(1), 0
    with tempfile.TemporaryDirectory() as scratch:
        broken, whole, drafts = Path(scratch, "broken"), Path(scratch, "whole"), set()
        for kill in range(kills):
            kill_once(broken, Path(scratch, "log"), chance)
            earlier, drafts = drafts, set(broken.glob("checkpoints/.*"))
            in_saves += bool(drafts - earlier)
            print(f"kill {kill + 1}: step {newest(broken)} is saved", flush=True)
        steps = newest(broken) + 5
        for words in (command(broken, steps, *SAVING), command(whole, steps)):
            subprocess.run(words, check=True, stderr=subprocess.DEVNULL, timeout=PATIENCE_SECONDS)
        assert losses(broken) == losses(whole), "the losses differ"
        weights = [(run / "model/model.safetensors").read_bytes() for run in (broken, whole)]
        assert weights[0] == weights[1], "the weights differ"
    print(f"{kills} kills, {in_saves} of them within a save: {steps} losses and the weights equal an unbroken run's")


if __name__ == "__main__":
    main()
