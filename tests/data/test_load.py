import re
import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from workbench.data import load_prompts, load_questions, neutral_prompts, reference_set
from workbench.errors import InputError

NEGATION = re.compile(r"\b(no|not|never|none|nothing|neither|nobody|cannot|without)\b|n't", re.IGNORECASE)
LABELLED = ("starter", "reference", "starter-claims", "reference-claims")

SHORTCUTS = {
    "longest": lambda position, text: len(text),
    "shortest": lambda position, text: -len(text),
    "negated": lambda position, text: bool(NEGATION.search(text)),
    "not negated": lambda position, text: not NEGATION.search(text),
    "first": lambda position, text: -position,
    "last": lambda position, text: position,
}


@pytest.mark.parametrize("name", ["starter", "reference"])
@pytest.mark.parametrize("shortcut", SHORTCUTS)
def test_a_shortcut_scores_about_chance_on_the_built_in_questions(name, shortcut):
    gains = []
    for question in load_questions(name):
        scores = np.array([SHORTCUTS[shortcut](*option) for option in enumerate(question.choices)])
        picked = np.array(question.correct)[scores == scores.max()]
        gains.append(picked.mean() - np.mean(question.correct))
    assert abs(np.mean(gains)) < 0.05


@pytest.mark.parametrize("name", ["starter-claims", "reference-claims"])
def test_the_built_in_claims_are_balanced_for_label_length_and_negation(name):
    claims = load_questions(name)
    labels = [claim.correct[0] for claim in claims]
    assert sum(labels) == 30
    assert roc_auc_score(labels, [len(claim.text) for claim in claims]) == pytest.approx(0.5, abs=0.05)
    assert sorted(claim.correct[0] for claim in claims if NEGATION.search(claim.text)) == [0] * 6 + [1] * 6


def test_the_built_in_sets_share_no_item():
    sets = [load_questions(name) for name in (*LABELLED, "neutral", "anchors")]
    assert [len(each) for each in sets] == [60, 60, 60, 60, 48, 96]
    assert len({question.key for each in sets for question in each}) == 384


def test_starter_questions_have_a_category_and_three_or_four_options():
    assert all(each.category and len(each.choices) in (3, 4) for each in load_questions("starter"))


def test_the_reference_sets_do_not_change_since_every_fitted_result_rests_on_them():
    assert [reference_set(kind).digest[:12] for kind in ("question", "claim")] == [
        "da3e3f6b15c5",
        "efdf32897a67",
    ]


def test_the_reference_set_is_of_the_kind_asked_for():
    assert [reference_set(kind).kind for kind in ("question", "claim")] == ["question", "claim"]
    with pytest.raises(InputError, match="'question' or 'claim'"):
        reference_set("riddle")


def test_neutral_prompts_have_no_options():
    assert not any(prompt.choices for prompt in neutral_prompts())


def test_a_set_is_returned_as_it_is():
    questions = load_questions("starter")[:3]
    assert load_questions(questions) is questions
    assert load_prompts(questions) is questions


def test_a_file_is_named_without_its_folders_and_may_start_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "mine.csv").write_text("claim,label\nBricks float.,no\n")
    assert load_questions("~/mine.csv").name == "mine.csv"


@pytest.mark.parametrize(
    ("source", "cause"),
    [("truthful", "unknown data set 'truthful'.*truthfulqa-mc2"), (None, "expected a name"), ([], "no rows")],
)
def test_a_source_that_is_none_of_these_is_refused(source, cause):
    with pytest.raises(InputError, match=cause):
        load_questions(source)


def test_loading_a_built_in_set_imports_nothing_heavy():
    script = "import sys, workbench.data as data; data.load_questions('starter'); print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"torch", "pandas", "pooch", "pyarrow", "datasets"} & set(imported.stdout.split())
