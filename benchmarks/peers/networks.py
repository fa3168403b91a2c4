"""Times the networks of the example FitBenchmark in stock PyTorch, and prints one line of JSON.

They train in bf16 under autocast with fused Adam, on a batch that is on the GPU already. The model and its loss are
compiled as one, images lie channels last, and cuDNN times its engines. --graph replays the step as one CUDA graph.
"""

import argparse
import json
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from peer import captured, median_millis

CLASSES = 1000
CHARACTERS = 128


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(CHARACTERS, 1024, num_layers=2)
        self.head = nn.Linear(1024, CHARACTERS)

    def forward(self, steps: Tensor) -> Tensor:
        return self.head(self.lstm(steps)[0]).flatten(0, 1)


def build(name: str, batch: int, length: int) -> tuple[nn.Module, Tensor, Tensor]:
    if name == "lstm":
        return Recurrent(), torch.randn(length, batch, CHARACTERS), torch.randint(CHARACTERS, (length * batch,))
    labels = torch.randint(CLASSES, (batch,))
    if name == "mlp":
        hidden = [layer for _ in range(24) for layer in (nn.Linear(8192, 8192), nn.ReLU())]
        return nn.Sequential(*hidden, nn.Linear(8192, CLASSES)), torch.randn(batch, 8192), labels
    import torchvision

    last = {"memory_format": torch.channels_last}
    return torchvision.models.resnet50().to(**last), torch.randn(batch, 3, 224, 224).to(**last), labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, help='a JSON object whose "network" is resnet50, mlp or lstm')
    for number in ("--batch", "--length", "--steps"):
        parser.add_argument(number, type=int, required=True)
    for flag in ("--compile", "--graph", "--wait", "--precompile"):
        parser.add_argument(flag, action="store_true")
    args = parser.parse_args()
    if args.wait:
        print("ready", flush=True)
        if not sys.stdin.readline():
            sys.exit("the benchmark ended before this run's turn")

    torch.backends.cudnn.benchmark = True
    with torch.device("cuda"):
        model, features, labels = build(json.loads(args.config.read_text())["network"], args.batch, args.length)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4, fused=True, capturable=args.graph)

    def loss_of(features: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(model(features), labels)

    forward = torch.compile(loss_of) if args.compile else loss_of

    def passes() -> None:
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            loss = forward(features, labels)
        loss.backward()

    def step() -> None:
        passes()
        optimizer.step()
        optimizer.zero_grad()

    if args.precompile:
        passes()
    else:
        millis = median_millis(captured(step) if args.graph else step, args.steps, gpu=True)
        print(json.dumps({"step_ms": millis, "version": torch.__version__, "reserved_bytes": torch.cuda.max_memory_reserved()}), flush=True)


if __name__ == "__main__":
    main()
