import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize
from scipy import stats as reference

from workbench.analysis import stats


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.booleans(), min_size=1, max_size=60))
def test_a_share_has_scipys_wilson_interval(hits):
    expected = reference.binomtest(sum(hits), len(hits)).proportion_ci(method="wilson")
    assert stats.share(np.array(hits)) == pytest.approx((np.mean(hits), *expected), abs=1e-9)


@pytest.mark.parametrize(("fixed", "broken"), [(35, 8), (3, 3), (0, 6), (1, 0)])
def test_mcnemar_is_the_exact_binomial_test(fixed, broken):
    assert stats.mcnemar(fixed, broken) == pytest.approx(reference.binomtest(fixed, fixed + broken).pvalue)


def test_no_discordant_pair_leaves_an_interval_with_width_and_a_p_value_of_one():
    half = stats.Z**2 / (20 + stats.Z**2)
    assert stats.paired_difference(0, 0, 20) == pytest.approx((0, -half, half))
    assert stats.mcnemar(0, 0) == 1


@pytest.mark.parametrize(("fixed", "broken", "n"), [(35, 8, 817), (2, 5, 12), (4, 1, 9)])
def test_the_paired_limits_are_where_pearsons_statistic_reaches_its_critical_value(fixed, broken, n):
    seen = np.array([fixed, broken, n - fixed - broken])
    for delta in stats.paired_difference(fixed, broken, n)[1:]:

        def shares(p, delta=delta):
            return np.array([p + delta, p, 1 - 2 * p - delta])

        bounds = (max(0, -delta), (1 - delta) / 2)
        fit = optimize.minimize_scalar(lambda p: -seen @ np.log(shares(p)), bounds=bounds, options={"xatol": 1e-10})
        assert reference.chisquare(seen, n * shares(fit.x)).statistic == pytest.approx(stats.Z**2, rel=1e-4)


@pytest.mark.parametrize("n", [5, 20])
def test_the_paired_interval_covers_the_truth_on_few_questions(n):
    covered = sum(
        reference.multinomial.pmf([fixed, broken, n - fixed - broken], n, [0.09, 0.03, 0.88])
        for fixed in range(n + 1)
        for broken in range(n + 1 - fixed)
        if (found := stats.paired_difference(fixed, broken, n)).low <= 0.06 <= found.high
    )
    assert covered > 0.94


def test_every_question_fixed_has_an_upper_limit_of_one():
    assert stats.paired_difference(4, 0, 4).high == 1


def test_holm_steps_down_and_keeps_the_order():
    assert stats.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_the_bootstrap_of_a_mean_agrees_with_students_interval():
    values = np.random.default_rng(0).normal(size=200)
    expected = reference.ttest_1samp(values, 0).confidence_interval()
    assert stats.mean(values)[1:] == pytest.approx(expected, abs=0.015)
    assert stats.means(values[:, None])[0] == pytest.approx(stats.mean(values), abs=1e-5)


def test_the_bootstrap_covers_the_truth_on_twelve_questions():
    found = stats.means(np.random.default_rng(0).normal(size=(12, 1000)))
    assert np.mean([low <= 0 <= high for _, low, high in found]) > 0.93


def test_too_few_questions_get_no_resampled_interval():
    assert stats.mean(np.array([1.0, 3.0, np.nan])) == pytest.approx((2, np.nan, np.nan), nan_ok=True)
