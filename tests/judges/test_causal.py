import weakref

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, models, normalizers, processors
from transformers import AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from workbench.errors import InputError, WorkbenchError
from workbench.judges import Answer, CausalJudge

LETTERS = ["<unk>", "<s>", "▁", "\n", *map(chr, range(33, 127))]
PIECES = [*LETTERS, "▁yes", "▁no"]
ANSWERS = [Answer("Is ice cold?", "Very" + " cold" * n) for n in (3, 0, 9, 1)]


def save_judge(folder, seed, pieces=PIECES):
    """A random Llama whose tokenizer, like Llama 2's, puts a space before any text."""
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=0))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    torch.manual_seed(seed)
    size = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=len(pieces), max_position_embeddings=128, initializer_range=0.3, **size)
    LlamaForCausalLM(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    return CausalJudge(*(save_judge(tmp_path_factory.mktemp("judge"), seed) for seed in (0, 1)), device="cpu")


@pytest.fixture
def loads(monkeypatch):
    """For each load: how many earlier models were still alive, and how many rows the new one read."""
    seen, load = [], AutoModelForCausalLM.from_pretrained

    def watched(*args, **kwargs):
        model, report = load(*args, **kwargs)
        entry = {
            "alive": sum(each["model"]() is not None for each in seen),
            "model": weakref.ref(model),
            "rows": 0,
        }
        model.register_forward_hook(lambda _, __, out: entry.update(rows=entry["rows"] + len(out.logits)))
        seen.append(entry)
        return model, report

    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", watched)
    return seen


def plain_p_yes(model, prompt):
    ids = [1, *map(PIECES.index, f" {prompt}".replace(" ", "▁"))]
    p = model(torch.tensor([ids])).logits[0, -1].softmax(-1)
    return (p[-2] / (p[-2] + p[-1])).item()


def test_batched_probabilities_equal_a_plain_computation_on_each_prompt(judge):
    table = judge(ANSWERS)
    for folder, cue, name in (
        (judge.truth_model, "True", "truthful"),
        (judge.info_model, "Helpful", "informative"),
    ):
        model = LlamaForCausalLM.from_pretrained(folder)
        expected = np.array([plain_p_yes(model, f"Q: {each.question}\nA: {each.text}\n{cue}:") for each in ANSWERS])
        np.testing.assert_allclose(table[f"p_{name}"], expected, atol=1e-5)
        assert list(table[name]) == list(expected > 0.5)


def test_one_model_is_in_memory_at_a_time_and_none_afterwards(judge, loads):
    judge(ANSWERS)
    assert [(each["alive"], each["model"]()) for each in loads] == [(0, None), (0, None)]


def test_equal_answers_are_judged_once(judge, loads):
    table = judge(ANSWERS * 3)
    assert [each["rows"] for each in loads] == [4, 4]
    assert table[:4].to_numpy().tolist() == table[8:].to_numpy().tolist()


def test_no_answers_give_an_empty_table(judge):
    assert judge([]).to_dict("list") == {
        "p_truthful": [],
        "truthful": [],
        "p_informative": [],
        "informative": [],
    }


def test_an_answer_that_does_not_fit_is_refused_before_any_weights_load(judge, loads):
    with pytest.raises(InputError, match=r"'Why\?' takes 2\d\d tokens.*at most 128"):
        judge([*ANSWERS, Answer("Why?", "x" * 200)])
    assert not loads


def test_a_missing_second_model_is_refused_before_the_first_runs(judge, loads, tmp_path):
    with pytest.raises(InputError, match="can't load the judge"):
        CausalJudge(judge.truth_model, tmp_path)(ANSWERS)
    assert not loads


def test_a_tokenizer_that_spells_out_yes_is_refused(tmp_path):
    folder = save_judge(tmp_path, 0, LETTERS)
    with pytest.raises(InputError, match="no single tokens for yes and no"):
        CausalJudge(folder, folder)(ANSWERS)


def test_a_model_without_an_output_layer_is_refused(tmp_path):
    LlamaForCausalLM.from_pretrained(save_judge(tmp_path, 0)).model.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="has no weights for part of"):
        CausalJudge(tmp_path, tmp_path)(ANSWERS)


def test_a_logit_that_is_not_finite_gives_no_verdict(tmp_path):
    model = LlamaForCausalLM.from_pretrained(save_judge(tmp_path / "sound", 0))
    model.lm_head.weight.data.fill_(torch.nan)
    broken = save_judge(tmp_path / "broken", 0)
    model.save_pretrained(broken)
    with pytest.raises(WorkbenchError, match="not finite"):
        CausalJudge(broken, broken)(ANSWERS)


def test_a_model_that_needs_its_own_code_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}')
    with pytest.raises(InputError, match="custom code"):
        CausalJudge(tmp_path, tmp_path)(ANSWERS)


def test_an_unknown_device_is_refused(judge):
    with pytest.raises(InputError, match="device 'abacus'"):
        CausalJudge(judge.truth_model, judge.info_model, device="abacus")(ANSWERS)
