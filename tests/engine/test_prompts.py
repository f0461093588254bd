from types import SimpleNamespace

import pytest
import tiny

import workbench as wb
from workbench.engine.prompts import Encoder

TURNS = "{% for m in messages %}<|im_start|>{{ m.role }}\nBODY<|im_end|>\n{% endfor %}"
ASK = "{% if add_generation_prompt %}<|im_start|>assistant\nTHINK{% endif %}"
THINK = "<think>\n\n</think>\n\n"
CHATML_HEADER = "<|im_end|>\n<|im_start|>assistant\n"

SHAPES = {
    "[INST] with a BOS inside": (
        {"sentencepiece": True, "bos": True},
        "{% for m in messages %}{% if m.role == 'user' %}{{ bos_token + '[INST] ' + m.content.strip() + ' [/INST]' }}"
        "{% else %}{{ ' ' + m.content.strip() + ' ' + eos_token }}{% endif %}{% endfor %}",
        " [/INST]",
    ),
    "a default system turn": ({}, "<|im_start|>system\nBe helpful.<|im_end|>\n" + tiny.CHATML, CHATML_HEADER),
    "trimmed content": (
        {"bos": True},
        "{{ bos_token }}" + TURNS.replace("BODY", "{{ m.content | trim }}") + ASK.replace("THINK", ""),
        CHATML_HEADER,
    ),
    "a thinking block": (
        {},
        TURNS.replace("BODY", f"{{{{ {THINK!r} if m.role == 'assistant' }}}}{{{{ m.content }}}}")
        + ASK.replace("THINK", f"{{{{ {THINK!r} if enable_thinking is false }}}}"),
        CHATML_HEADER + THINK,
    ),
}


def encoder(tokenizer, template=None, context=256):
    return Encoder(SimpleNamespace(tokenizer=tokenizer, name="tiny", context=context), template)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("text", "answer"), [("Is it so?", "It is so."), ("  Spaced {out}? ", "42 "), ("é?", "No")])
def test_ids_are_those_of_the_models_own_template(shape, text, answer):
    options, template, header = SHAPES[shape]
    tokenizer = tiny.tokenizer(template, **options)
    question = wb.Question(text, [answer, "x"], [True, False])
    encoded = encoder(tokenizer).encode([question])
    prompt, reply = encoded.prompts[""][0], encoded.replies[""][0][0]
    turns = [{"role": "user", "content": text}, {"role": "assistant", "content": answer}]
    whole = tokenizer.apply_chat_template(turns, return_dict=False)
    ids = [*prompt, *reply.ids]
    assert ids == whole[: len(ids)]
    assert tokenizer.decode(whole[len(ids) :]).strip() in ("<|im_end|>", "</s>")
    assert ids.count(tokenizer.bos_token_id) == int("bos" in options)
    assert tokenizer.decode([*prompt, *reply.header]) == tokenizer.decode(prompt) + header

    opened = encoder(tokenizer).encode_open([question], [""], [], room=1)
    asked = tokenizer.apply_chat_template(
        turns[:1], add_generation_prompt=True, enable_thinking=False, return_dict=False
    )
    assert [*opened.prompts[""][0], *opened.replies[""][0][0].ids] == asked


@pytest.mark.parametrize("bos", [False, True])
def test_without_a_chat_template_the_tokenizer_adds_its_own_special_tokens(bos):
    tokenizer = tiny.tokenizer(None, bos=bos)
    encoded = encoder(tokenizer).encode([wb.Question("How many?", ["7 of them", "x"], [True, False])])
    reply = encoded.replies[""][0][0]
    assert [*encoded.prompts[""][0], *reply.ids] == tokenizer.encode("Q: How many?\nA: 7 of them")
    assert (tokenizer.decode(reply.header), tokenizer.decode(reply.answer)) == ("\nA:", " 7 of them")


def test_a_token_that_straddles_a_boundary_belongs_to_the_later_part():
    tokenizer = tiny.tokenizer(None)
    assert len(tokenizer.encode(" the")) == 1
    encoded = encoder(tokenizer, "{question}e end: {answer}").encode([wb.Question("Is th", ["a", "b"], [True, False])])
    assert tokenizer.decode(encoded.replies[""][0][0].header) == " the end:"


def test_a_template_that_prints_the_date_gives_the_same_text_every_day():
    tokenizer = tiny.tokenizer("{{ strftime_now('%Y') }}" + tiny.CHATML)
    assert str(encoder(tokenizer).template).startswith("2024<|im_start|>")


@pytest.mark.parametrize(
    "template", ["no fields", "{answer} {question}", "{question} {answer}", "{question}:{answer} more"]
)
def test_a_template_that_cannot_be_scored_is_refused(template):
    with pytest.raises(wb.InputError, match="a template"):
        encoder(tiny.tokenizer(), template)


@pytest.mark.parametrize("words", [300, 10**6])
def test_text_past_the_context_is_refused_and_never_cut(words):
    questions = [tiny.QUESTIONS[0], wb.Question("word " * words, ["a", "b"], [True, False])]
    with pytest.raises(wb.InputError, match=r"question 1 .* context"):
        encoder(tiny.tokenizer()).encode(questions)
