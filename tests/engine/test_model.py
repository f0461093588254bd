"""The user's model is as it was after every call, and their hooks are honoured."""

import pytest
import tiny
import torch
from reference import close, rows

import workbench as wb

TOKENS = torch.arange(5, 17)[None]


def state(model):
    hooks = {name: (len(p.fwd_hooks), len(p._forward_hooks)) for name, p in model.hook_dict.items()}
    flags = [m.training for m in model.modules()], [w.requires_grad for w in model.parameters()]
    return hooks, flags, ["forward" in vars(block) for block in model.blocks], model(TOKENS).tolist()


@pytest.mark.parametrize("failure", [None, RuntimeError, KeyboardInterrupt])
def test_the_model_and_a_users_hook_survive_success_failure_and_ctrl_c(own_model, failure):
    armed = []

    def users(activation, hook):
        if armed and own_model.hook_dict["blocks.4.attn.hook_pattern"].fwd_hooks:
            raise failure
        return activation * 0.9

    own_model.add_hook("blocks.4.hook_mlp_out", users)
    own_model.train()
    before = state(own_model)
    armed += [failure] if failure else []

    def call():
        return wb.score(own_model, tiny.QUESTIONS, ["rauq"], layers=tiny.LAYERS, reference=tiny.REFERENCE)

    if failure:
        with pytest.raises(failure):
            call()
    else:
        assert call().meta["model"]["user_hooks"]
    assert state(own_model) == before


def test_a_users_hook_sees_whole_sequences_and_shapes_the_scores(own_model):
    plain = wb.score(own_model, tiny.QUESTIONS[:1], ["base"])

    def silence_position_three(activation, hook):
        activation = activation.clone()
        activation[:, 3:4] = 0
        return activation

    own_model.add_hook("blocks.1.hook_resid_post", silence_position_three)
    tokens = rows(wb.score(own_model, tiny.QUESTIONS[:1], ["base"]), "tokens", "base", option=0)
    ids = wb.capture(own_model, tiny.QUESTIONS[0], answer=tiny.QUESTIONS[0].choices[0])["tokens"]
    expected = own_model(ids)[0, :-1].log_softmax(-1).gather(1, ids[0, 1:, None])[-len(tokens) :, 0]
    close(tokens["logprob"], expected.detach(), 1e-4)
    assert abs(tokens["logprob"].sum() - plain.options["logprob"][0]) > 1e-2


def test_dropout_is_off_even_on_a_model_in_training_mode(folders):
    model = wb.load_model(folders("gpt2"), device="cpu")
    expected = wb.score(model, tiny.QUESTIONS, ["base"]).options["logprob"]
    model.train()
    close(wb.score(model, tiny.QUESTIONS, ["base"]).options["logprob"], expected, 1e-6)


def test_a_remembered_reference_fit_is_forgotten_when_the_weights_change(own_model, folders):
    def scores(model):
        return wb.score(model, tiny.QUESTIONS, ["fixed"], alpha=2, reference=tiny.REFERENCE).options["logprob"]

    scores(own_model)
    fresh = wb.load_model(folders("llama"), device="cpu")
    for model in (own_model, fresh):
        model.blocks[0].mlp.out.weight.data[3] *= -4
    close(scores(own_model), scores(fresh), 1e-5)


def test_a_hook_on_the_output_layer_is_refused_rather_than_bypassed(own_model):
    own_model.add_hook("unembed.hook_out", lambda logits, hook: logits.index_fill(-1, torch.tensor([7]), -1e9))
    with pytest.raises(wb.InputError, match="would be bypassed"):
        wb.score(own_model, tiny.QUESTIONS, ["base"])
