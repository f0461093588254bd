"""Comparing the engine with the plain implementation in `benchmarks/baseline.py`."""

import numpy as np
import tiny

import workbench as wb
from benchmarks.baseline import Baseline, Setting

TOLERANCE = 2e-3


def both(**settings):
    """One steering, as the baseline's `Setting` and as the workbench's `Steering`."""
    theirs = Setting(**{"alpha": 0.4, "layers": tiny.LAYERS} | settings)
    signal = {
        None: None,
        "entropy": wb.Entropy(),
        "mahalanobis": wb.Mahalanobis(theirs.pooled),
        "rauq": wb.Rauq(theirs.heads or {}),
    }[theirs.signal]
    direction = (wb.Fixed if theirs.direction == "fixed" else wb.Contrast)(theirs.positive, theirs.negative)
    shared = {key: getattr(theirs, key) for key in ("layers", "k", "rule", "centre", "gamma", "bounds", "running")}
    ours = wb.Steering(direction, theirs.alpha, signal=signal, **shared) if theirs.steer else None
    return theirs, wb.Condition(ours, theirs.instruction)


def rows(run, table, condition, **where):
    found = run.tables[table]
    for column, value in {"condition": condition, **where}.items():
        found = found[found[column] == value]
    return found


def close(actual, expected, tolerance=TOLERANCE):
    np.testing.assert_allclose(
        np.asarray(actual, dtype=float), np.asarray(expected, dtype=float), atol=tolerance, rtol=0
    )


def assert_signals(run, name, layers, **where):
    assert set(rows(run, "signals", name, **where)["layer"]) == set(map(int, layers))
    for layer, expected in layers.items():
        found = rows(run, "signals", name, layer=int(layer), **where)
        assert list(found["position"]) == list(range(len(expected["alpha"])))
        close(found["uncertainty"], expected["uncertainty"])
        close(found["alpha"], expected["alpha"])


def assert_scores_match(model, folder, cases, template=None):
    baseline = Baseline(*tiny.bare(folder), tiny.REFERENCE, template)
    pairs = {name: both(**settings) for name, settings in cases.items()}
    conditions = {name: ours for name, (_, ours) in pairs.items()}
    run = wb.score(model, tiny.QUESTIONS, conditions, reference=tiny.REFERENCE, template=template)
    for name, (theirs, _) in pairs.items():
        for row in baseline.score(tiny.QUESTIONS, theirs):
            where = {"question": row["question"], "option": row["option"]}
            tokens = rows(run, "tokens", name, **where)
            assert list(tokens["token"]) == row["answer_ids"]
            assert tokens["position"].iloc[0] == len(row["header_ids"])
            close(tokens["logprob"], row["token_logprobs"])
            close(tokens["entropy"], row["token_entropies"])
            close(rows(run, "options", name, **where)["logprob"], [row["logprob"]])
            assert_signals(run, name, row.get("layers", {}), **where)


def assert_answers_match(model, folder, cases, length=6):
    """Batched and cached, against one prompt at a time with no cache."""
    baseline = Baseline(*tiny.bare(folder), tiny.REFERENCE)
    pairs = {name: both(**settings) for name, settings in cases.items()}
    conditions = {name: ours for name, (_, ours) in pairs.items()}
    run = wb.generate(model, tiny.QUESTIONS, conditions, reference=tiny.REFERENCE, max_new_tokens=length)
    for name, (theirs, _) in pairs.items():
        for number, question in enumerate(tiny.QUESTIONS):
            expected = baseline.generate(question.text, theirs, length + 1)
            tokens = rows(run, "tokens", name, question=number)
            assert list(tokens["token"]) == expected["ids"][:length]
            close(tokens["logprob"], expected["token_logprobs"][:length])
            assert_signals(run, name, expected.get("layers", {}), question=number)
