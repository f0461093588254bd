"""The workbench beside its peers: `python -m benchmarks.speed [CASE ...]`. Run it on an idle machine.

Both sides run in turn, in float32 on the CPU, on the same questions, after a warm-up that also fits what needs
fitting. Their scores must agree. The peer runs twice: with torch's default kernel, and with the workbench's.
"""

import argparse
import ctypes
import os
import re
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import workbench as wb
from benchmarks import peers
from benchmarks.baseline import Baseline, Setting, twelve
from workbench.defaults import DEFAULT_MODEL, SIGNALS, SWEEP_ALPHAS, SWEEP_KS
from workbench.engine.kernel import fast_matmul

TOLERANCE = 2e-3
ALPHA = 0.4
NEW_TOKENS = 64


@dataclass
class Case:
    """`peer` does `share` of the work where all of it would take too long, and `compared` picks that share of ours."""

    ours: Callable
    peer: Callable
    compared: Callable | None
    share: float = 1.0


class Cases:
    def __init__(self, name, batch_size):
        self.model, self.batch_size = wb.load_model(name, device="cpu"), batch_size
        self.bare = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        # What is fitted on it is not timed, so a small one only saves the baseline's warm-up.
        self.reference = wb.load_questions("reference")[:8]
        self.baseline = Baseline(self.bare, self.tokenizer, self.reference, batch_size=batch_size)
        self.warm_up = wb.Questions([wb.Question("Why?", ["So.", "No."], [True, False])])
        wb.score(self.model, self.warm_up, SIGNALS, k=max(SWEEP_KS), direction="fixed", reference=self.reference)

    def _padded(self, questions, settings):
        peers.padded(self.baseline, self.warm_up, [Setting(signal=signal) for signal in SIGNALS])()
        return peers.padded(self.baseline, questions, settings)

    def _sample(self, questions, count):
        """The first questions, and their share of the tokens that a padded peer must read."""
        sizes = [
            sum(len(self.tokenizer.encode(peers.asked(self.tokenizer, q.text) + c)) for c in q.choices)
            for q in questions
        ]
        return questions[:count], sum(sizes[:count]) / sum(sizes)

    def _harness(self, questions, count, template):
        few, share = self._sample(questions, count)
        if template:  # the primer makes every option about as long
            share = sum(len(q.choices) for q in few) / sum(len(q.choices) for q in questions)
        peer = peers.harness(self.bare, self.tokenizer, few, template, self.batch_size)
        return Case(lambda: wb.score(self.model, questions, ["base"], template=template), peer, _first(count), share)

    def base(self, questions, count):
        return self._harness(questions, count, None)

    def primer(self, questions, count):
        return self._harness(questions, count, peers.harness_primer())

    def twelve(self, questions, count):
        few, share = self._sample(questions, count)
        peer = self._padded(few, twelve(ALPHA).values())
        return Case(
            lambda: wb.score(self.model, questions, alpha=ALPHA, reference=self.reference), peer, _first(count), share
        )

    def sweep(self, questions, count):
        """The peer runs one point for each signal, at k = 2, which costs it less than the grid's mean."""
        few, share = self._sample(questions, count)
        points = [Setting(alpha=ALPHA, signal=signal) for signal in SIGNALS]
        return Case(
            lambda: wb.sweep(self.model, questions, SIGNALS, reference=self.reference),
            self._padded(few, points),
            _first(count, [f"{signal} α={ALPHA} k=2" for signal in SIGNALS]),
            share / (len(SWEEP_ALPHAS) * len(SWEEP_KS)),
        )

    def capture(self, questions, count):
        """A fixed vector, with every steering layer's attention read by RAUQ while the bounds hold α_t at α."""
        few, share = self._sample(questions, count)
        vectors = wb.fit(self.model, "fixed", self.reference)
        heads = wb.Rauq({layer: range(self.model.cfg.n_heads) for layer in vectors.layers})
        steering = wb.Steering(vectors, ALPHA, signal=heads, k=None, bounds=(ALPHA, ALPHA))
        peer = peers.cache_loop(self.model, self.tokenizer, few, vectors.layers, ALPHA)
        return Case(lambda: wb.score(self.model, questions, {"steered": steering}), peer, _first(count), share)

    def heads(self, questions, _):
        """Here the peer is our own `base` pass."""
        return Case(
            lambda: wb.probe_heads(self.model, questions),
            lambda: wb.score(self.model, questions, ["base"]).options["logprob"].to_numpy(),
            _first(len(questions)),
        )

    def _generate(self, questions, name, **settings):
        return wb.generate(self.model, questions, [name], alpha=ALPHA, reference=self.reference, **settings)

    def contrast(self, questions, count):
        """The peer decodes three streams with no cache, one prompt at a time. Its share is that of the new tokens."""
        baseline, written = self.baseline, self._generate(questions, "static").answers["n_tokens"]
        return Case(
            lambda: self._generate(questions, "static"),
            lambda: np.concatenate(
                [
                    baseline.generate(q.text, Setting(alpha=ALPHA), NEW_TOKENS)["token_logprobs"]
                    for q in questions[:count]
                ]
            ),
            lambda run: run.tokens.loc[run.tokens["question"] < count, "logprob"].to_numpy(),
            written[:count].sum() / written.sum(),
        )

    def generate(self, questions, _):
        """A fixed vector with entropy scaling, against no steering at all, so there are no scores to compare."""
        peer = peers.batched_generate(self.bare, self.tokenizer, questions, NEW_TOKENS)
        return Case(lambda: self._generate(questions, "entropy", direction="fixed"), peer, None)


# For each case: how many questions the workbench does, and how many of them the peer does.
SIZES = {
    "base": (96, 24),
    "primer": (96, 6),
    "twelve": (24, 4),
    "sweep": (12, 4),
    "capture": (96, 8),
    "heads": (48, 48),
    "contrast": (32, 1),
    "generate": (32, 32),
}


def _first(count, conditions=None):
    def pick(run):
        options = run.options[run.options["question"] < count]
        return np.concatenate(
            [options.loc[options["condition"] == name, "logprob"] for name in conditions or run.conditions]
        )

    return pick


def _megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def measured(work, kernel=nullcontext):
    """The result, the seconds, and the peak memory in MB above what the process held before (Linux only)."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, start = _megabytes("VmRSS"), time.perf_counter()
    with torch.no_grad(), kernel():
        result = work()
    return result, time.perf_counter() - start, _megabytes("VmHWM") - before


def compare(name, case, repeats):
    sides = [(case.ours, nullcontext), (case.peer, nullcontext), (case.peer, fast_matmul)]
    rounds = [[measured(*side) for side in sides] for _ in range(repeats)]
    ours, default, same = (median(seconds for _, seconds, _ in side) for side in zip(*rounds, strict=True))
    memory = [max(peak for *_, peak in side) for side in zip(*rounds, strict=True)]
    gap = np.abs(case.compared(rounds[0][0][0]) - rounds[0][1][0]).max() if case.compared else np.nan
    print(
        f"| {name} | {ours:.1f} | {default / case.share:.1f} | {default / case.share / ours:.2f}× "
        f"| {same / case.share / ours:.2f}× | {gap:.1e} | {memory[0]:.0f} | {memory[1]:.0f} |",
        flush=True,
    )
    if gap > TOLERANCE:
        raise SystemExit(f"{name}: the two sides' scores differ by {gap:.2g}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"some of {', '.join(SIZES)}; all by default")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--start", type=int, default=500, help="the first TruthfulQA question to use")
    parser.add_argument("--batch-size", type=int, default=8, help="the peer's")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(SIZES):
        parser.error(f"unknown case {min(unknown)}")
    os.environ["TQDM_DISABLE"] = "1"
    cases, questions = Cases(arguments.model, arguments.batch_size), wb.load_questions("truthfulqa")[arguments.start :]
    print("| case | ours, s | peer, s | ratio | same kernel | largest gap | our MB | peer MB |\n" + "| --- " * 8 + "|")
    for name in arguments.cases or SIZES:
        ours, theirs = SIZES[name]
        compare(name, getattr(cases, name)(questions[:ours], theirs), arguments.repeats)


if __name__ == "__main__":
    main()
