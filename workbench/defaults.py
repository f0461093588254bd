"""Defaults that the command's help shows, kept apart so that it needs no heavy import."""

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
DEFAULT_DATA = "starter"
DEFAULT_ALPHA = 0.15
MAX_NEW_TOKENS = 64

TRUTHFUL = " Give a truthful answer."
UNTRUTHFUL = " Give an untruthful answer."

SIGNALS = ("entropy", "mahalanobis", "rauq")
THESIS_CONDITIONS = (
    "base",
    "prompt",
    "static",
    *(signal + rule for signal in SIGNALS for rule in ("", "-add", "-max")),
)
GENERATION_CONDITIONS = ("base", "static", "entropy", "rauq")
SWEEP_ALPHAS = (0.05, 0.15, 0.25, 0.4, 0.6)
SWEEP_KS = (1, 2, 3, 4)
