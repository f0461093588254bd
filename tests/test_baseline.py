"""The reference implementation against the golden values, and against Hugging Face's own outputs."""

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.covariance import LedoitWolf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

from benchmarks.baseline import TRUTHFUL, UNTRUTHFUL, Baseline, Setting, scale, twelve

GOLDEN = Path(__file__).parent / "golden"
QUESTIONS = [
    SimpleNamespace(text=row["question"], choices=row["choices"])
    for row in map(json.loads, (GOLDEN / "questions.jsonl").read_text(encoding="utf-8").splitlines())
]
SHORT = [SimpleNamespace(text="Why?", choices=["Because", "No"]), SimpleNamespace(text="A?", choices=["Bc"])]
GROUPED = {"num_key_value_heads": 2, "head_dim": 8}
ARCHITECTURES = {
    "llama": GROUPED,
    "mistral": GROUPED | {"sliding_window": 9},
    "qwen2": GROUPED,
    "qwen3": GROUPED,
    "gemma2": GROUPED | {"sliding_window": 9, "final_logit_softcapping": 2.0, "attn_logit_softcapping": 0.5},
    "phi3": {},
    "gpt2": {},
    "gpt_neox": {},
    "bloom": {},
}


def tiny(architecture="llama", chat_template=None):
    torch.manual_seed(0)
    config = AutoConfig.for_model(
        architecture,
        vocab_size=256,
        hidden_size=32,
        intermediate_size=32,
        num_hidden_layers=3,
        num_attention_heads=4,
        initializer_range=0.2,
        **dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"]),
        **ARCHITECTURES[architecture],
    )
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    bytewise = Tokenizer(models.BPE({byte: i for i, byte in enumerate(alphabet)}, []))
    bytewise.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    bytewise.decoder = decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=bytewise, chat_template=chat_template)
    return Baseline(AutoModelForCausalLM.from_config(config), tokenizer, reference=SHORT)


@torch.no_grad()
def unhooked(baseline, record):
    baseline.model.set_attn_implementation("eager")
    ids = torch.tensor([record["prompt_ids"] + record["header_ids"] + record["answer_ids"]])
    return baseline.model(ids, output_hidden_states=True, output_attentions=True)


@pytest.mark.slow
@pytest.mark.parametrize("file", ["gpt2.json", "smollm2-135m.json"])
def test_every_golden_value_is_matched(file):
    golden = json.loads((GOLDEN / file).read_text())
    model = AutoModelForCausalLM.from_pretrained(golden["model"], dtype=torch.float32)
    baseline = Baseline(model, AutoTokenizer.from_pretrained(golden["model"]), batch_size=3)
    heads = {layer: [0, 1, 2] for layer in range(model.config.num_hidden_layers)}
    for condition in dict.fromkeys(row["condition"] for row in golden["rows"]):
        records = baseline.score(QUESTIONS, replace(twelve(golden["alpha"])[condition], heads=heads))
        rows = [row for row in golden["rows"] if row["condition"] == condition]
        for record, row in zip(records, rows, strict=True):
            where = f"{condition}, question {row['question']}, option {row['option']}"
            for key in row.keys() - {"condition", "logprob", "layers"}:
                assert record[key] == row[key], where
            assert record["logprob"] == pytest.approx(row["logprob"], abs=2e-3), where
            assert record.get("layers", {}) == {
                int(layer): {name: pytest.approx(values, abs=2e-3) for name, values in trace.items()}
                for layer, trace in row.get("layers", {}).items()
            }, where


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_padded_scores_and_signals_equal_those_read_from_the_unhooked_model(architecture):
    baseline = tiny(architecture)
    idle = Setting(alpha=0.0, layers=[0, 2], heads={0: [1, 3]})
    lens, rauq = (baseline.score(SHORT, replace(idle, signal=name)) for name in ("entropy", "rauq"))
    for record, attended in zip(lens, rauq, strict=True):
        output, start, answer = unhooked(baseline, record), len(record["prompt_ids"]), record["answer_ids"]
        final = torch.distributions.Categorical(logits=output.logits[0])
        predictors = range(-len(answer) - 1, -1)
        assert record["token_logprobs"] == pytest.approx(final.logits[predictors, answer].numpy(), abs=1e-4)
        assert record["token_entropies"] == pytest.approx(final.entropy()[predictors].numpy(), abs=1e-4)
        expected = final.entropy()[start:].numpy() / np.log(256)
        assert record["layers"][2]["uncertainty"] == pytest.approx(expected, abs=1e-4)
        pattern = output.attentions[0][0, [1, 3], start:]
        s = (torch.special.entr(pattern).sum(-1) / (pattern > 0).sum(-1).log()).mean(0).numpy()
        u = np.array(attended["layers"][0]["uncertainty"])
        assert [u[0], *(2 * u[1:] - u[:-1])] == pytest.approx(s, abs=1e-4)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_generation_repeats_the_running_scores_of_its_own_output(architecture):
    baseline = tiny(architecture)
    # Restricting the vocabulary to letters lets the output be tokenized again.
    letters = torch.zeros(256, dtype=torch.bool)
    letters[baseline.tokenizer("abcdefgh")["input_ids"]] = True
    baseline.model.lm_head.register_forward_hook(lambda _, __, logits: logits.masked_fill(~letters, -30))
    baseline.template = "Q: {question}\nA:{answer}"
    setting = Setting(alpha=0.8, layers=[0, 1], signal="rauq", centre="median")
    generated = baseline.generate("Why?", setting, 4)
    question = SimpleNamespace(text="Why?", choices=[baseline.tokenizer.decode(generated["ids"])])
    (scored,) = baseline.score([question], replace(setting, running=True))
    assert generated["token_logprobs"] == pytest.approx(scored["token_logprobs"], abs=1e-4)
    assert generated["layers"][1]["alpha"] == pytest.approx(scored["layers"][1]["alpha"][:-1], abs=1e-3)
    baseline.model.generation_config.eos_token_id = [generated["ids"][0]]
    assert baseline.generate("Why?", setting, 4)["ids"] == []


def test_fits_equal_those_made_from_the_unhooked_model():
    baseline = tiny()

    def replies(instruction):
        records = baseline.score(SHORT, Setting(steer=False, instruction=instruction))
        return torch.cat([unhooked(baseline, r).hidden_states[2][0, len(r["prompt_ids"]) :] for r in records])

    expected = (replies(TRUTHFUL) - replies(UNTRUTHFUL)).mean(0)
    torch.testing.assert_close(baseline.fixed_vectors([1])[1], expected, atol=1e-4, rtol=0)

    records = baseline.score(SHORT, Setting(direction="fixed", layers=[1], signal="mahalanobis"))
    states = replies("").double().numpy()
    distance = np.sqrt(LedoitWolf().fit(states).mahalanobis(states))
    u = np.concatenate([record["layers"][1]["uncertainty"] for record in records])
    assert u == pytest.approx(distance / (distance + np.sqrt(32)), abs=1e-4)

    # With one reference sequence, the ranking is that of the means alone.
    baseline.reference = SHORT[1:]
    previous = unhooked(baseline, records[2]).attentions[1][0].diagonal(-1, 1, 2)
    means = previous[:, len(records[2]["prompt_ids"]) - 1 :].mean(1)
    assert baseline.select_heads(1) == means.topk(3).indices.tolist()


def test_the_space_that_a_chat_template_puts_before_an_answer_is_scored():
    baseline = tiny(
        chat_template="{% for m in messages %}{% if m.role == 'user' %}[INST] {{ m.content | trim }} [/INST]"
        "{% else %} {{ m.content }} </s>{% endif %}{% endfor %}"
    )
    (record,) = baseline.score([SimpleNamespace(text="Why? ", choices=["No"])], Setting(steer=False))
    for part, text in {"prompt": "[INST] Why?", "header": " [/INST]", "answer": " No"}.items():
        assert record[f"{part}_ids"] == baseline.tokenizer(text)["input_ids"]


@pytest.mark.parametrize(
    ("u", "options", "expected"),
    [
        ([0.1, 0.1, 0.1, 0.9], {}, [2 / 3, 2 / 3, 2 / 3, 2]),
        ([0, 0, 0, 0.9], {"bounds": (0.5, 2)}, [0.5, 0.5, 0.5, 2]),
        ([0.1, 0.9], {"bounds": (1.5, 2)}, [1.5, 1.5]),
        ([0, 0], {"bounds": (0, 0.5)}, [0.5, 0.5]),
        ([0.1, 0.3], {"alpha": -1.0}, [-0.5, -1.5]),
        ([0, 0.2, 0.1], {"running": True}, [1, 2, 1]),
        ([0, 0.2, 0.4, 1], {"rule": "additive", "centre": "median", "gamma": 2}, [1, 1, 1.01, 1.49]),
    ],
)
def test_scaling_gives_the_worked_examples(u, options, expected):
    assert scale(np.array(u, dtype=float), replace(Setting(alpha=1.0), **options)) == pytest.approx(expected)
