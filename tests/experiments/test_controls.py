import pytest
import tiny
import torch
from reference import close, rows

import workbench as wb
from workbench.data import neutral_prompts


@pytest.fixture(scope="module")
def run(model):
    return wb.score(
        model,
        tiny.QUESTIONS,
        ["base", "static", "entropy-add"],
        alpha=1,
        k=1,
        layers=[3],
        controls=True,
        drift=True,
    )


def test_one_flag_adds_the_three_controls(run):
    added = {name: settings["control_for"] for name, settings in run.conditions.items() if settings["control_for"]}
    assert added == {
        "static: random": "static",
        "entropy-add: mean α": "entropy-add",
        "entropy-add: shuffled": "entropy-add",
    }
    assert list(run.summary()["condition"]) == list(run.conditions)


def test_the_mean_control_is_static_steering_at_the_scaled_conditions_mean(model, run):
    static = wb.score(
        model,
        tiny.QUESTIONS,
        ["static"],
        layers=[3],
        alpha=rows(run, "signals", "entropy-add")["alpha"].mean(),
    )
    close(rows(run, "options", "entropy-add: mean α")["logprob"], static.options["logprob"], 1e-3)


def test_the_shuffled_control_has_the_same_strengths_on_other_tokens(run):
    scaled, shuffled = (list(rows(run, "signals", name)["alpha"]) for name in ("entropy-add", "entropy-add: shuffled"))
    assert sorted(scaled) == sorted(shuffled)
    assert scaled != shuffled


def test_the_random_control_is_as_long_as_the_contrast_and_points_elsewhere(model):
    real, random = (
        wb.capture(model, "Why?", wb.Steering(scramble=seed))["blocks.1.hook_direction"][0, -3:] for seed in (None, 0)
    )
    close(random.norm(dim=-1), real.norm(dim=-1), 1e-4)
    assert torch.cosine_similarity(real, random).abs().max() < 0.7


def test_drift_is_the_kl_from_the_unsteered_model_on_its_own_replies(model):
    steering = wb.Steering(wb.Vectors({2: torch.linspace(-1, 1, 32)}), 1)
    drift = wb.score(model, tiny.QUESTIONS, {"mine": steering}, drift=True).drift
    assert drift.groupby("prompts").size().to_dict()["benchmark"] == 3
    text = neutral_prompts()[5].text
    answer = wb.generate(model, [text], ["base"], max_new_tokens=32).tokens
    asked = wb.capture(model, text)["tokens"]
    ids = torch.cat([asked, torch.tensor([list(answer["token"])])], 1)
    plain = model(ids)[0, asked.shape[1] - 1 : -1].log_softmax(-1)
    with steering.applied(model, start=asked.shape[1] - answer["position"][0]):
        steered = model(ids)[0, asked.shape[1] - 1 : -1].log_softmax(-1)
    expected = torch.nn.functional.kl_div(steered, plain, reduction="sum", log_target=True).item()
    row = drift.query("prompts == 'neutral' and prompt == 5")
    assert (row["kl"].item(), row["n_tokens"].item()) == (pytest.approx(expected, rel=1e-3), len(answer))
