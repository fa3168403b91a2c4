"""Usage: same_run.py GPU_RUN CPU_RUN TOLERANCE [AXIS]. Fails unless the first is a replayed run that follows the second.

Both have the same number of ranks, unless the first is split over two along an axis of the mesh.
"""

import json
import sys
from pathlib import Path

gpu, cpu, tolerance = Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3])
ours, reference = ([json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()] for run in (gpu, cpu))
summary, expected = (json.loads((run / "summary.json").read_text()) for run in (gpu, cpu))
axis = sys.argv[4] if len(sys.argv) > 4 else None
ranks = expected["ranks"] * (2 if axis else 1)

if not ours or len(ours) != len(reference) or summary["ranks"] != ranks:
    sys.exit(f"{len(ours)} steps on {summary['ranks']} rank(s), not {len(reference)} on {ranks}")
if axis and summary["mesh"][axis] != 2:
    sys.exit(f"the mesh {summary['mesh']} has no {axis} split")
if not summary["replayed"]:
    sys.exit("the step was not replayed as a graph")
for row, wanted in zip(ours, reference):
    for key, allowed in (("loss", tolerance), ("grad_norm", 10 * tolerance)):
        if not abs(row[key] / wanted[key] - 1) <= allowed:
            sys.exit(f"step {row['step']} has {key} {row[key]}, and on the CPU {wanted[key]}")
apart = max(abs(row["loss"] / wanted["loss"] - 1) for row, wanted in zip(ours, reference))
print(f"{summary['ranks']} rank(s), {len(ours)} replayed steps, losses within {apart:.0e} of the CPU's")
