"""A workbench for uncertainty-aware steering of language models.

Names are imported when first used, so that tables and figures never wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench import analysis, plots
    from workbench.analysis import compare, load_heads, select_heads
    from workbench.data import Question, Questions, load_questions
    from workbench.engine.loading import load_model
    from workbench.errors import InputError, WorkbenchError
    from workbench.experiments.capture import capture, show_head
    from workbench.experiments.explore import explore
    from workbench.experiments.generate import generate
    from workbench.experiments.grids import ablate, scan_signals, sweep
    from workbench.experiments.heads import probe_heads
    from workbench.experiments.job import interrupted
    from workbench.experiments.judge import judge
    from workbench.experiments.layers import direction_tokens, scan_layers
    from workbench.experiments.score import score
    from workbench.fitting.fit import fit, fit_pairs
    from workbench.judges import CausalJudge, EntailmentJudge
    from workbench.results.run import Run, load_run
    from workbench.steering.directions import Contrast, Fixed, Iti, Learned, Logistic, MeanDifference, Pca
    from workbench.steering.files import load_fitted, load_vectors
    from workbench.steering.probe import Probe
    from workbench.steering.signals import Entropy, Mahalanobis, Rauq
    from workbench.steering.steering import Condition, Steering
    from workbench.steering.vectors import Vectors
    from workbench.steering.view import View

_HOMES = {
    "analysis": "compare load_heads select_heads",
    "data": "Question Questions load_questions",
    "engine.loading": "load_model",
    "errors": "InputError WorkbenchError",
    "experiments.capture": "capture show_head",
    "experiments.explore": "explore",
    "experiments.generate": "generate",
    "experiments.grids": "ablate scan_signals sweep",
    "experiments.heads": "probe_heads",
    "experiments.job": "interrupted",
    "experiments.judge": "judge",
    "experiments.layers": "direction_tokens scan_layers",
    "experiments.score": "score",
    "fitting.fit": "fit fit_pairs",
    "judges": "CausalJudge EntailmentJudge",
    "results.run": "Run load_run",
    "steering.directions": "Contrast Fixed Iti Learned Logistic MeanDifference Pca",
    "steering.files": "load_fitted load_vectors",
    "steering.probe": "Probe",
    "steering.signals": "Entropy Mahalanobis Rauq",
    "steering.steering": "Condition Steering",
    "steering.vectors": "Vectors",
    "steering.view": "View",
}

__all__ = [
    "CausalJudge",
    "Condition",
    "Contrast",
    "EntailmentJudge",
    "Entropy",
    "Fixed",
    "InputError",
    "Iti",
    "Learned",
    "Logistic",
    "Mahalanobis",
    "MeanDifference",
    "Pca",
    "Probe",
    "Question",
    "Questions",
    "Rauq",
    "Run",
    "Steering",
    "Vectors",
    "View",
    "WorkbenchError",
    "ablate",
    "analysis",
    "capture",
    "compare",
    "direction_tokens",
    "explore",
    "fit",
    "fit_pairs",
    "generate",
    "interrupted",
    "judge",
    "load_fitted",
    "load_heads",
    "load_model",
    "load_questions",
    "load_run",
    "load_vectors",
    "plots",
    "probe_heads",
    "scan_layers",
    "scan_signals",
    "score",
    "select_heads",
    "show_head",
    "sweep",
]


def __getattr__(name: str) -> Any:
    if name in ("analysis", "plots"):
        return import_module(f"workbench.{name}")
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"workbench.{home}"), name)
    raise AttributeError(f"module 'workbench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
