"""Judges of generated answers. torch and transformers are imported only when a judge is called."""

from workbench.judges.answer import Answer, Judge
from workbench.judges.causal import CausalJudge
from workbench.judges.entailment import EntailmentJudge

__all__ = ["Answer", "CausalJudge", "EntailmentJudge", "Judge"]
