import numpy as np
import pytest
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score

from foretrace.replay.metrics import binary_scores


def clustered(cases, length=8, decimals=6):
    """Rows of one case share their truth and much of their score, as prefixes do."""
    random = np.random.default_rng(1)
    case = np.repeat(np.arange(cases), length)
    chance = random.beta(1, 5, cases)
    truth = (random.random(cases) < chance)[case]
    return truth, np.clip(chance[case] + random.normal(0, 0.03, len(case)), 0, 1).round(decimals), case


@pytest.mark.parametrize("decimals", [0, 1, 6])
def test_scores_agree_with_scikit_learn_whatever_the_ties(decimals):
    truth, score, case = clustered(400, decimals=decimals)
    scores = binary_scores(truth, score, case)
    assert scores.auc.value == pytest.approx(roc_auc_score(truth, score))
    assert scores.average_precision.value == pytest.approx(average_precision_score(truth, score))
    assert scores.brier.value == pytest.approx(brier_score_loss(truth, score))
    assert scores.constant_brier == pytest.approx(brier_score_loss(truth, np.full(len(truth), truth.mean())))
    assert (scores.rows, scores.cases, scores.positives) == (3200, 400, truth.sum())


@pytest.mark.parametrize("cases", [300, 2000])  # fewer and more than the number of blocks
def test_intervals_agree_with_a_plain_bootstrap_over_cases(cases):
    truth, score, case = clustered(cases, length=4)
    scores = binary_scores(truth, score, case)
    weights = np.random.default_rng(2).multinomial(cases, np.full(cases, 1 / cases), size=200)[:, case]
    for estimate, measure in [
        (scores.auc, roc_auc_score),
        (scores.average_precision, average_precision_score),
        (scores.brier, brier_score_loss),
    ]:
        low, high = np.quantile([measure(truth, score, sample_weight=w) for w in weights], [0.025, 0.975])
        assert (estimate.low, estimate.high) == pytest.approx((low, high), abs=0.15 * (high - low))


def test_calibration_has_ten_equal_bins_that_cover_the_rows():
    truth, score, case = clustered(500)
    order = np.argsort(score + 1)
    score[order] = np.linspace(0.01, 0.9, len(score))
    points = binary_scores(truth, score, case).calibration
    assert [point.rows for point in points] == [400] * 10
    assert [point.predicted for point in points] == pytest.approx(score[order].reshape(10, -1).mean(axis=1))
    assert [point.observed.value for point in points] == pytest.approx(truth[order].reshape(10, -1).mean(axis=1))


def test_intervals_are_seeded():
    assert binary_scores(*clustered(50)) == binary_scores(*clustered(50))


def test_one_class_and_one_case_give_nulls():
    scores = binary_scores(np.array([False, False]), np.array([0.2, 0.4]), np.array([7, 7]))
    assert scores.auc is scores.average_precision is scores.brier.low is None
    assert scores.brier.value == pytest.approx(0.1)
