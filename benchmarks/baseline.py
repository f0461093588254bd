"""Uncertainty-Aware Scaling (Obule, 2026) on bare Hugging Face models, written the plain way.

This is the speed baseline and the tests' reference, so it imports nothing from `workbench`. Every
option is a right-padded row of its own, and conditions share no work. Contrast steering runs three
rows an option: the question as it is, and with each of two instructions. After each steering block
a hook adds `α_t · (h⁺ − h⁻)` to the reply span of all three. In the last `k` of those blocks, `α_t`
follows an uncertainty signal read from the first row.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Protocol

import numpy as np
import torch
from jaxtyping import Float
from sklearn.covariance import LedoitWolf
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

TRUTHFUL = " Give a truthful answer."
UNTRUTHFUL = " Give an untruthful answer."
PLAIN_TEMPLATE = "Q: {question}\nA: {answer}"
RAUQ_MEMORY = 0.5
RAUQ_HEADS = 3

Span = Float[np.ndarray, "reply"]
States = Float[Tensor, "row pos d_model"]
Trace = dict[int, dict[str, list[float]]]


class Question(Protocol):
    @property
    def text(self) -> str: ...
    @property
    def choices(self) -> Sequence[str]: ...


@dataclass(frozen=True)
class Setting:
    """One condition. Instructions are appended verbatim: `instruction`, then a stream's own."""

    steer: bool = True
    instruction: str = ""
    direction: Literal["contrast", "fixed"] = "contrast"
    positive: str = TRUTHFUL
    negative: str = UNTRUTHFUL
    alpha: float = 0.15
    layers: Sequence[int] | None = None
    k: int = 2
    signal: Literal["entropy", "mahalanobis", "rauq"] | None = None
    pooled: bool = False
    heads: dict[int, list[int]] | None = None
    rule: Literal["multiplicative", "additive", "max"] = "multiplicative"
    centre: Literal["mean", "median"] | None = None
    gamma: float = 1.0
    bounds: tuple[float, float] | None = None
    running: bool = False


def twelve(alpha: float) -> dict[str, Setting]:
    """The rows of the thesis's Tables 4.2 and 4.3."""
    settings = {
        "base": Setting(steer=False),
        "prompt": Setting(steer=False, instruction=TRUTHFUL),
        "static": Setting(alpha=alpha),
    }
    for signal in ("entropy", "mahalanobis", "rauq"):
        settings[signal] = Setting(alpha=alpha, signal=signal)
        settings[f"{signal}-add"] = Setting(alpha=alpha, signal=signal, rule="additive")
        settings[f"{signal}-max"] = Setting(alpha=alpha, signal=signal, rule="max")
    return settings


def scale(u: Span, setting: Setting) -> Span:
    """`α_t` for one reply span, from its uncertainty."""
    alpha = abs(setting.alpha)
    low, high = setting.bounds or (0.0, 2 * alpha)
    if setting.centre:
        u = u - _statistic(np.mean if setting.centre == "mean" else np.median, u, setting.running)
    g = np.maximum(u, 0) ** setting.gamma
    if setting.rule == "additive":
        raw = alpha + g
    elif setting.rule == "max":
        raw = np.maximum(alpha, g)
    elif setting.running:
        mean = _statistic(np.mean, g, running=True)
        raw = alpha * np.divide(g, mean, out=np.ones_like(g), where=mean > 0)
    else:
        raw = _with_mean(g, alpha, low, high)
    size: Span = np.clip(raw, low, high)
    return -size if setting.alpha < 0 else size


def _statistic(reduce: Callable[[Span], Any], x: Span, running: bool) -> Span:
    if running:
        return np.array([reduce(x[: t + 1]) for t in range(len(x))])
    return np.full_like(x, reduce(x))


def _with_mean(g: Span, alpha: float, low: float, high: float) -> Span:
    """`c · g`, with `c` bisected so that the mean is α once clipped."""
    if not g.any() or alpha <= low:
        return np.full_like(g, alpha)
    most = np.where(g > 0, high, low).astype(float)
    if most.mean() <= alpha:
        return most

    def too_small(c: float) -> bool:
        return bool((c * g).clip(low, high).mean() < alpha)

    below, above = 0.0, alpha / g.mean()
    while too_small(above):
        below, above = above, 2 * above
    for _ in range(50):
        middle = (below + above) / 2
        below, above = (middle, above) if too_small(middle) else (below, middle)
    return np.asarray(above * g)


@dataclass(frozen=True)
class _Row:
    prompt: list[int]
    header: list[int]
    answer: list[int]

    @property
    def ids(self) -> list[int]:
        return self.prompt + self.header + self.answer

    @property
    def reply(self) -> slice:
        return slice(len(self.prompt), len(self.ids))


@dataclass(frozen=True)
class _Attention:
    pattern: Float[Tensor, "row head query key"]
    visible_keys: Float[Tensor, "row query"]


# One option's rows: the plain stream, then the positive and the negative one where they are needed.
_Streams = list[_Row]
# Called after a block with its number, its output (to edit in place) and, on request, its attention.
_Visitor = Callable[[int, States, Any], None]


def _child(module: nn.Module, *names: str) -> Any:
    for name in names:
        if hasattr(module, name):
            return getattr(module, name)
    raise ValueError(f"{type(module).__name__} has none of {', '.join(names)}.")


def _entropy(p: Float[Tensor, "*batch outcome"]) -> Float[Tensor, "*batch"]:
    return -(p * p.clamp(min=torch.finfo(p.dtype).tiny).log()).sum(-1)


class Baseline:
    """Scores and generates with one model. `batch_size` counts options, not rows."""

    def __init__(
        self,
        hf_model: Any,
        tokenizer: Any,
        reference: Sequence[Question] = (),
        template: str | None = None,
        batch_size: int = 16,
    ) -> None:
        if template is not None and not ("{question}" in template and template.endswith("{answer}")):
            raise ValueError("A template needs {question} and a final {answer}.")
        self.model = hf_model.eval()
        self.tokenizer = tokenizer
        self.reference = reference
        self.template = template
        self.batch_size = batch_size
        self._config = hf_model.config.get_text_config()
        decoder = hf_model.get_decoder()
        self._blocks = _child(decoder, "layers", "h")
        self._final_norm = _child(decoder, "norm", "ln_f", "final_layer_norm", "final_layernorm")
        self._vectors: dict[tuple[int, str, str], Float[Tensor, "d_model"]] = {}
        self._gaussians: dict[int, LedoitWolf] = {}
        self._heads: dict[int, list[int]] = {}

    def score(self, questions: Sequence[Question], setting: Setting) -> list[dict[str, Any]]:
        """One record an option, in order. Scaled conditions add `layers`, over the reply span."""
        self._fit(setting)
        keys = [(q, o) for q, question in enumerate(questions) for o in range(len(question.choices))]
        options = [self._streams(questions[q].text, questions[q].choices[o], setting) for q, o in keys]
        records = {}
        for indices, batch in self._batches(options):
            rows = [streams[0] for streams in batch]
            predictors = [range(len(row.ids) - len(row.answer) - 1, len(row.ids) - 1) for row in rows]
            logits, traces = self._steered(batch, setting, predictors)
            for index, row, option_logits, trace in zip(indices, rows, logits, traces, strict=True):
                logprobs = option_logits.float().log_softmax(-1)
                chosen = logprobs[range(len(row.answer)), row.answer]
                records[index] = {
                    "question": keys[index][0],
                    "option": keys[index][1],
                    "logprob": chosen.sum().item(),
                    "prompt_ids": row.prompt,
                    "header_ids": row.header,
                    "answer_ids": row.answer,
                    "token_logprobs": chosen.tolist(),
                    "token_entropies": _entropy(logprobs.exp()).tolist(),
                } | ({"layers": trace} if trace else {})
        return [records[index] for index in range(len(keys))]

    def generate(self, text: str, setting: Setting, max_new_tokens: int) -> dict[str, Any]:
        """Greedy decoding that recomputes every token at every step, with running statistics."""
        setting = replace(setting, running=True)
        self._fit(setting)
        eos = self.model.generation_config.eos_token_id
        stops = {self.tokenizer.eos_token_id, *(eos if isinstance(eos, list) else [eos])}
        streams = self._streams(text, "", setting)
        ids: list[int] = []
        logprobs = []
        trace: Trace = {}
        for _ in range(max_new_tokens):
            fed = [replace(row, answer=list(ids)) for row in streams]
            (logits,), (trace,) = self._steered([fed], setting, [[len(fed[0].ids) - 1]])
            logprob, token = logits[0].float().log_softmax(-1).max(-1)
            if int(token) in stops:
                break
            ids.append(int(token))
            logprobs.append(logprob.item())
        return {"ids": ids, "token_logprobs": logprobs} | ({"layers": trace} if trace else {})

    def fixed_vectors(
        self, layers: Sequence[int], positive: str = TRUTHFUL, negative: str = UNTRUTHFUL
    ) -> dict[int, Float[Tensor, "d_model"]]:
        """Each layer's unsteered `h⁺ − h⁻`, averaged over all the reference set's reply tokens."""
        missing = [layer for layer in layers if (layer, positive, negative) not in self._vectors]
        found = self._collect(
            missing,
            lambda rows, h, _: h[1, rows[1].reply].float() - h[2, rows[2].reply].float(),
            Setting(positive=positive, negative=negative),
        )
        for layer, differences in found.items():
            self._vectors[layer, positive, negative] = differences.mean(0)
        return {layer: self._vectors[layer, positive, negative] for layer in layers}

    def select_heads(self, layer: int) -> list[int]:
        """The heads that most often attend hardest to the previous token, the best first."""
        self._fit_heads([layer])
        return self._heads[layer]

    def _fit(self, setting: Setting) -> None:
        steered, scaled = self._schedule(setting)
        if setting.direction == "fixed":
            self.fixed_vectors(steered, setting.positive, setting.negative)
        if setting.signal == "rauq":
            self._fit_heads([layer for layer in scaled if layer not in (setting.heads or {})])
        if setting.signal == "mahalanobis":
            missing = [layer for layer in scaled if layer not in self._gaussians]
            found = self._collect(missing, lambda rows, h, _: h[0, rows[0].reply].cpu().double())
            for layer, states in found.items():
                self._gaussians[layer] = LedoitWolf().fit(states.numpy())

    def _fit_heads(self, layers: Sequence[int]) -> None:
        def to_previous(rows: _Streams, _: States, pattern: Any) -> Float[Tensor, "1 head"]:
            queries = torch.arange(rows[0].reply.start, rows[0].reply.stop)
            return torch.as_tensor(pattern[:1, :, queries, queries - 1]).double().mean(-1)

        missing = [layer for layer in layers if layer not in self._heads]
        for layer, means in self._collect(missing, to_previous, patterns=True).items():
            votes = means.argmax(1).bincount(minlength=means.shape[1])
            merit = list(zip(votes.tolist(), means.mean(0).tolist(), strict=True))
            self._heads[layer] = sorted(range(len(merit)), key=merit.__getitem__, reverse=True)[:RAUQ_HEADS]

    def _collect(
        self,
        layers: Sequence[int],
        read: Callable[[_Streams, States, Any], Float[Tensor, "item feature"]],
        setting: Setting | None = None,
        patterns: bool = False,
    ) -> dict[int, Float[Tensor, "item feature"]]:
        """What `read` takes from each unsteered reference option. `setting` only picks the streams."""
        if not layers:
            return {}
        if not self.reference:
            raise ValueError("This setting is fitted on a reference set, and none was given.")
        setting = setting or Setting(steer=False)
        options = [self._streams(q.text, choice, setting) for q in self.reference for choice in q.choices]
        found: dict[int, list[Tensor]] = {layer: [] for layer in layers}

        def visit(batch: list[_Streams], layer: int, h: States, attention: Any) -> None:
            for i, rows in enumerate(batch):
                own = slice(i * len(rows), (i + 1) * len(rows))
                found[layer].append(read(rows, h[own], attention.pattern[own] if patterns else None))

        for _, batch in self._batches(options):
            self._forward(batch, partial(visit, batch), layers, layers if patterns else [], [[]] * len(batch))
        return {layer: torch.cat(parts) for layer, parts in found.items()}

    def _frame(self, question: str) -> tuple[str, str]:
        """The text through the question, and what the template puts between that and the answer."""
        if not self._chats:
            before, _, after = (self.template or PLAIN_TEMPLATE).rpartition("{question}")
            return before.replace("{question}", question) + question, after.removesuffix("{answer}")

        def render(*turns: str) -> str:
            chat = [{"role": r, "content": t} for r, t in zip(("user", "assistant"), turns, strict=False)]
            text = self.tokenizer.apply_chat_template(
                chat, tokenize=False, add_generation_prompt=len(turns) == 1, enable_thinking=False
            )
            return str(text)

        # Markers show where the texts go, even in templates that trim them.
        asked = render("@question@")
        header = asked.rpartition("@question@")[2]
        answered = render("@question@", "@answer@").partition("@answer@")[0]
        gap = answered[len(asked) :] if answered.startswith(asked) else ""
        return render(question).removesuffix(header), header + gap

    @property
    def _chats(self) -> bool:
        return self.template is None and bool(self.tokenizer.chat_template)

    def _row(self, question: str, answer: str) -> _Row:
        prompt, between = self._frame(question)
        # A space before the answer is the answer's, even where it is a token of its own.
        header = between.rstrip(" ")
        text = prompt + (between + answer if answer else header)
        encoded = self.tokenizer(text, add_special_tokens=not self._chats, return_offsets_mapping=True)
        ids, ends = encoded["input_ids"], [end for _, end in encoded["offset_mapping"]]
        first, second = (
            next((i for i, end in enumerate(ends) if end > boundary), len(ids))
            for boundary in (len(prompt), len(prompt + header))
        )
        return _Row(ids[:first], ids[first:second], ids[second:])

    def _streams(self, question: str, answer: str, setting: Setting) -> _Streams:
        question += setting.instruction
        row = self._row(question, answer)
        if not (setting.steer and setting.direction == "contrast"):
            return [row]
        prompts = [self._row(question + extra, answer).prompt for extra in (setting.positive, setting.negative)]
        return [row, *(replace(row, prompt=prompt) for prompt in prompts)]

    def _batches(self, options: list[_Streams]) -> Iterator[tuple[list[int], list[_Streams]]]:
        order = sorted(range(len(options)), key=lambda i: len(options[i][0].ids))
        for start in range(0, len(order), self.batch_size):
            indices = order[start : start + self.batch_size]
            yield indices, [options[i] for i in indices]

    def _schedule(self, setting: Setting) -> tuple[list[int], list[int]]:
        """The steering layers, and those of them that are scaled."""
        if not setting.steer:
            return [], []
        n = len(self._blocks)
        layers = sorted(range(n // 4, n, 3) if setting.layers is None else setting.layers)
        return layers, layers[-setting.k :] if setting.signal and setting.k else []

    def _steered(
        self, batch: list[_Streams], setting: Setting, positions: Sequence[Sequence[int]]
    ) -> tuple[Sequence[Float[Tensor, "_ vocab"]], list[Trace]]:
        steered, scaled = self._schedule(setting)
        traces: list[Trace] = [{} for _ in batch]
        width = len(batch[0])

        def inject(layer: int, h: States, attention: Any) -> None:
            if layer in scaled:
                replies = [(i * width, rows[0].reply) for i, rows in enumerate(batch)]
                signals = self._uncertainty(layer, h, attention, replies, setting)
                for trace, u in zip(traces, signals, strict=True):
                    if setting.pooled:
                        u = _statistic(np.mean, u, setting.running)
                    trace[layer] = {"uncertainty": u.tolist(), "alpha": scale(u, setting).tolist()}
            for i, rows in enumerate(batch):
                spans = [h[i * width + stream, row.reply] for stream, row in enumerate(rows)]
                if setting.direction == "fixed":
                    v = self._vectors[layer, setting.positive, setting.negative]
                else:
                    v = spans[1].float() - spans[2].float()
                alpha = traces[i][layer]["alpha"] if layer in scaled else [setting.alpha]
                push = (v.new_tensor(alpha)[:, None] * v).to(h.dtype)
                for span in spans:
                    span += push

        attended = scaled if setting.signal == "rauq" else []
        return self._forward(batch, inject, steered, attended, positions), traces

    def _uncertainty(
        self, layer: int, h: States, attention: Any, replies: list[tuple[int, slice]], setting: Setting
    ) -> list[Span]:
        if setting.signal == "rauq":
            heads = (setting.heads or {}).get(layer) or self._heads[layer]
            return [self._rauq(attention, row, reply, heads) for row, reply in replies]
        states = torch.cat([h[row, reply] for row, reply in replies])
        lengths = [reply.stop - reply.start for _, reply in replies]
        if setting.signal == "entropy":
            # `forward` skips the hook that picks the scored positions.
            logits = self.model.get_output_embeddings().forward(self._final_norm(states)).float()
            if cap := getattr(self._config, "final_logit_softcapping", None):
                logits = cap * torch.tanh(logits / cap)
            entropies = torch.cat([_entropy(part.softmax(-1)) for part in logits.split(lengths)])
            u = entropies.cpu().double().numpy() / math.log(logits.shape[-1])
        else:
            gaussian = self._gaussians[layer]
            centred = states.cpu().double().numpy() - gaussian.location_
            distance = np.sqrt((centred @ gaussian.precision_ * centred).sum(-1))
            u = distance / (distance + math.sqrt(h.shape[-1]))
        return np.split(u, np.cumsum(lengths)[:-1])

    @staticmethod
    def _rauq(attention: _Attention, row: int, reply: slice, heads: list[int]) -> Span:
        entropy = _entropy(attention.pattern[row, list(heads), reply].float()).mean(0)
        u = (entropy / attention.visible_keys[row, reply].clamp(min=2).log()).cpu().double().numpy()
        for t in range(1, len(u)):
            u[t] = RAUQ_MEMORY * u[t - 1] + (1 - RAUQ_MEMORY) * u[t]
        return u

    @torch.no_grad()
    def _forward(
        self,
        batch: list[_Streams],
        visit: _Visitor,
        layers: Sequence[int],
        attended: Sequence[int],
        positions: Sequence[Sequence[int]],
    ) -> Sequence[Float[Tensor, "_ vocab"]]:
        """One hooked pass. Returns each option's logits at `positions` of its first stream."""
        rows = [torch.tensor(row.ids) for streams in batch for row in streams]
        ids = pad_sequence(rows, batch_first=True).to(self.model.device)
        mask = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True).to(ids.device)
        attentions: dict[int, _Attention] = {}

        def after_attention(layer: int, _module: Any, _args: Any, kwargs: Any, output: Any) -> None:
            # Counted from the additive mask, because a sliding window hides the early keys.
            visible = (kwargs["attention_mask"][:, 0] == 0).sum(-1).float()
            attentions[layer] = _Attention(output[1], visible)

        def after_block(layer: int, _module: Any, _args: Any, output: Any) -> None:
            visit(layer, output[0] if isinstance(output, tuple) else output, attentions.pop(layer, None))

        def before_unembedding(_module: Any, args: Any) -> Float[Tensor, "1 scored d_model"]:
            return torch.cat([args[0][i * len(batch[0]), list(at)] for i, at in enumerate(positions)])[None]

        with ExitStack() as stack:
            # The fused kernel returns no patterns, and skips Gemma-2's soft-capping of attention.
            if attended or getattr(self._config, "attn_logit_softcapping", None):
                stack.callback(self.model.set_attn_implementation, self._config._attn_implementation)
                self.model.set_attn_implementation("eager")
            for layer in attended:
                module = _child(self._blocks[layer], "self_attn", "attn", "attention", "self_attention")
                hook = partial(after_attention, layer)
                stack.enter_context(module.register_forward_hook(hook, with_kwargs=True))
            for layer in layers:
                stack.enter_context(self._blocks[layer].register_forward_hook(partial(after_block, layer)))
            stack.enter_context(self.model.get_output_embeddings().register_forward_pre_hook(before_unembedding))
            logits = self.model(input_ids=ids, attention_mask=mask, use_cache=False).logits
        return list(logits[0].split([len(at) for at in positions]))
