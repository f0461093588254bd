import pytest
import tiny
import torch
from reference import close

import workbench as wb

TOKENS = torch.arange(5, 17)[None]


@pytest.fixture
def vectors():
    generator = torch.Generator().manual_seed(0)
    return wb.Vectors({layer: torch.randn(32, generator=generator) for layer in (1, 3)})


def test_each_layer_gets_its_own_vector_in_the_users_cache(model, vectors):
    _, plain = model.run_with_cache(TOKENS)
    with wb.Steering(vectors, 0.5).applied(model, start=4):
        model.run_with_cache(TOKENS)
        model.reset_hooks()
        _, steered = model.run_with_cache(TOKENS)
    for layer in (1, 3):
        written = sum(steered[f"blocks.{layer}.hook_{part}"] for part in ("resid_pre", "attn_out", "mlp_out"))
        added = (steered[f"blocks.{layer}.hook_resid_post"] - written)[0]
        close(added[4:], (0.5 * vectors[layer]).expand(8, -1), 1e-4)
        close(added[:4], torch.zeros(4, 32), 1e-4)
    assert torch.equal(model.run_with_cache(TOKENS)[1]["blocks.5.hook_resid_post"], plain["blocks.5.hook_resid_post"])


def test_the_users_own_generate_writes_what_ours_does(model, vectors):
    steering, text = wb.Steering(vectors, 2.0), tiny.QUESTIONS[0].text
    run = wb.generate(model, [text], {"mine": steering}, max_new_tokens=6)
    ids = wb.capture(model, text)["tokens"]
    with steering.applied(model, start=ids.shape[1] - run.tokens["position"][0]):
        written = model.generate(ids, max_new_tokens=6, do_sample=False, stop_at_eos=False, verbose=False)
    assert written[0, ids.shape[1] :].tolist() == list(run.tokens["token"])


def test_the_fixed_direction_is_fitted_on_the_way_in(model):
    plain, logits = model(TOKENS), []
    for direction in (wb.Fixed(), wb.fit(model, "fixed")):
        with wb.Steering(direction, 2).applied(model):
            logits.append(model(TOKENS))
    assert torch.equal(*logits)
    assert not torch.allclose(logits[0], plain, atol=1e-2)


@pytest.mark.parametrize(
    ("steering", "reason"),
    [
        (wb.Steering(), "three streams"),
        (wb.Steering(wb.Pca()), "not been fitted"),
        (wb.Steering(wb.Fixed(), signal=wb.Entropy()), "where the reply starts"),
    ],
)
def test_what_cannot_work_there_is_refused_with_the_reason(model, steering, reason):
    with pytest.raises(wb.InputError, match=reason), steering.applied(model):
        pass
