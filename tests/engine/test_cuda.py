import pytest
import tiny
import torch
from reference import assert_answers_match, assert_scores_match, close

import workbench as wb

pytestmark = pytest.mark.cuda

CASES = {name: {"signal": name} for name in ("entropy", "mahalanobis", "rauq")}


def test_float32_on_a_gpu_agrees_with_the_plain_implementation_on_the_cpu(folders):
    model = wb.load_model(folders("llama"), dtype="float32")
    assert_scores_match(model, folders("llama"), CASES)
    assert_answers_match(model, folders("llama"), CASES)


def test_the_default_on_a_gpu_is_bfloat16_and_every_fit_runs_there(folders):
    run = wb.score(
        folders("llama"),
        wb.load_questions("starter")[:12],
        ["labelled", "iti", "learned", "probe"],
        drift=True,
    )
    assert run.meta["model"]["dtype"] == "bfloat16"
    assert run.options["logprob"].notna().all()


def test_layers_on_two_gpus_score_as_on_one(model, folders):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    places = {"model.embed_tokens": 0, "model.rotary_emb": 0, "model.norm": 1, "lm_head": 1}
    places |= {f"model.layers.{layer}": layer // 3 for layer in range(6)}
    spread = wb.load_model(folders("llama"), dtype="float32", device_map=places)
    close(*(wb.score(m, tiny.QUESTIONS, list(CASES)).options["logprob"] for m in (spread, model)))
