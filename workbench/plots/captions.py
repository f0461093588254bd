"""The words that go with a run's table and figures."""

from typing import Any

import pandas as pd

from workbench.analysis import outcomes, settings, stats
from workbench.results.run import Run

TITLES = {
    "score": "Multiple-choice accuracy",
    "sweep": "Sweep over α and k",
    "ablation": "Steering with one layer left out",
    "signals": "Separability of the uncertainty signals",
    "layers": "Layer scan",
    "heads": "Attention heads",
    "generate": "Generated answers",
}


def source(run: Run) -> str:
    """The model, the data and its size, and α where the run has just one."""
    n, data = len(run.questions), run.meta["data"]
    parts = [run.meta["model"]["name"], data["name"], f"{n:,} {data['kind']}{'' if n == 1 else 's'}"]
    alphas = {c["steering"]["alpha"] for c in run.meta.get("conditions", {}).values() if c["steering"]}
    if len(alphas) == 1 and alphas != {0}:
        parts.append(f"α = {alphas.pop():g}")
    return " · ".join(parts)


def agreement(judge: dict[str, Any]) -> str:
    """How often a judge matched human labels, in words."""
    measured = [
        f"{what} {a['accuracy']:.2f} [{a['low']:.2f}, {a['high']:.2f}]"
        f" (majority class {a['majority']:.2f}, {a['n']:,} answers)"
        for key, what in (("truth", "truth"), ("info", "informativeness"))
        if (a := (judge.get("agreement") or {}).get(key))
    ]
    return f"agreement with human labels: {'; '.join(measured) or 'not measured here'}"


def notes(run: Run, table: pd.DataFrame) -> list[str]:
    """What a reader needs beside the run's summary."""
    found = []
    if any(str(column).endswith("_low") for column in table):
        found.append("Brackets are 95% intervals over questions.")
        if len(run.questions) < stats.FEWEST_TO_RESAMPLE:
            found.append(
                f"Intervals that need resampling are left out below {stats.FEWEST_TO_RESAMPLE} questions."
            )
    if "accuracy" in table:
        found.append(f"Chance is {outcomes.chance(run):.3f}, and a tie is a miss.")
    if any(str(column).endswith("_p") for column in table):
        found.append("Differences are paired, in points; p is exact McNemar, Holm-corrected in its column.")
    if "cross_validated" in table:
        found.append("Cross-validated accuracy picks the method's best point on other questions.")
    if "auc" in table or "previous_auc" in table:
        found.append("An AUC above 0.5 means that incorrect answers have the higher values.")
    lines = [" ".join(found)] if found else []
    if run.meta.get("conditions") and settings.baseline(run) not in ("base", None):
        lines.append(f"The unsteered condition, {settings.baseline(run)}, stands as base.")
    if "note" in table:
        lines += [f"{name}: {note}." for name, note in table[["condition", "note"]].to_numpy() if note]
    lines += [f"Judge {name}, {agreement(judge)}." for name, judge in (run.meta.get("judges") or {}).items()]
    if run.kind == "generate" and "truthful" not in table:
        lines.append("The answers have not been judged.")
    return lines
