import pytest
import tiny
import torch
from reference import close, rows

import workbench as wb

QUESTION = tiny.QUESTIONS[0]


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_captured_states_are_hugging_faces_block_outputs_at_every_layer(folders, family):
    cache = wb.capture(folders(family), QUESTION, answer="The Po.")
    bare, outputs = tiny.bare(folders(family))[0], []
    for block in bare.model.layers if family == "llama" else bare.transformer.h:
        block.register_forward_hook(lambda _, __, out: outputs.append(out[0] if isinstance(out, tuple) else out))
    bare(cache["tokens"])
    assert type(cache).__name__ == "ActivationCache"
    for layer in range(6):
        close(cache["resid_post", layer], outputs[layer].detach(), 1e-3)


@pytest.mark.parametrize("name", ["static", "entropy", "fixed", "prompt"])
def test_the_cache_is_that_of_the_pass_that_scoring_makes(model, name):
    run = wb.score(model, [QUESTION], [name])
    cache = wb.capture(model, QUESTION.text, name, answer=QUESTION.choices[1])
    tokens, ids = rows(run, "tokens", name, option=1), cache["tokens"]
    logprobs = model.unembed(model.ln_final(cache["blocks.5.hook_resid_post"]))[0, :-1].log_softmax(-1)
    close(logprobs.gather(1, ids[0, 1:, None])[-len(tokens) :, 0].detach(), tokens["logprob"], 1e-3)


def test_the_cache_holds_the_contrast_direction_and_its_strengths(model):
    cache = wb.capture(model, "Why?", wb.Steering(alpha=0.4, signal=wb.Entropy()), answer="Because.")
    alpha = cache["blocks.1.hook_alpha"][0]
    reply = int((alpha > 0).sum())
    plus, minus = (
        wb.capture(model, f"Why? Give {x} answer.", answer="Because.") for x in ("a truthful", "an untruthful")
    )
    expected = plus["resid_post", 1][0, -reply:] - minus["resid_post", 1][0, -reply:]
    close(cache["blocks.1.hook_direction"][0, -reply:], expected, 1e-3)
    assert alpha[-reply:].mean().item() == pytest.approx(0.4)
    assert not cache["blocks.1.hook_direction"][0, :-reply].any()
    assert cache["blocks.4.hook_uncertainty"].shape == cache["tokens"].shape


def test_a_heads_pattern_is_drawn_as_captured(model):
    pattern = wb.capture(model, "Why?")["pattern", 2][0, 3]
    drawn = torch.tensor(wb.show_head(model, "Why?", 2, 3).data[0].z).nan_to_num()
    close(drawn, pattern, 1e-3)
    with pytest.raises(wb.InputError, match="has no head 4"):
        wb.show_head(model, "Why?", 2, 4)
