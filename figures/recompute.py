"""Run the experiments behind the figures on the default model, and export their numbers to figures/numbers/.

Every step is resumable. Name steps to run only those. `torchrun` shares each step's questions among processes.
"""

import argparse
import os
from pathlib import Path

import workbench as wb

NUMBERS = Path(__file__).parent / "numbers"


def steps(model):
    truthfulqa = wb.load_questions("truthfulqa")
    return {
        "truthfulqa": lambda out: wb.score(model, truthfulqa, alpha=0.4, out=out),
        "truthfulqa-0.15": lambda out: wb.score(model, truthfulqa, alpha=0.15, out=out),
        "creak": lambda out: wb.score(model, "creak", alpha=0.4, out=out),
        "generation": lambda out: wb.generate(model, truthfulqa[:100], alpha=0.4, out=out),
        "heads": lambda out: wb.probe_heads(model, truthfulqa, out=out),
        "signals": lambda out: wb.scan_signals(model, truthfulqa[:400], out=out),
        "layers": lambda out: wb.scan_layers(model, truthfulqa[:200], out=out),
        "ablation": lambda out: wb.ablate(model, truthfulqa[:200], alpha=0.4, out=out),
        "sweep": lambda out: wb.sweep(model, truthfulqa[:200], alphas=(0.15, 0.4, 0.8), ks=(1, 2, 3), out=out),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*")
    parser.add_argument("--runs", type=Path, default=Path("runs/figures"), help="where the run folders go")
    arguments = parser.parse_args()
    known = steps(wb.load_model())
    if unknown := set(arguments.steps) - set(known):
        parser.error(f"unknown step {min(unknown)}; choose from {', '.join(known)}")
    for name in arguments.steps or known:
        run = known[name](arguments.runs / name)
        if os.environ.get("RANK", "0") == "0":
            print(run, flush=True)


if __name__ == "__main__":
    main()
