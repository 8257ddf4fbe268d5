"""The figures against scikit-learn's, and the intervals against their claim."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.calibration import calibration_curve

from fudws_core.evaluation.figures import pool
from fudws_core.evaluation.measuring import evaluate
from server_app.workspace.performance import SitePerformance

NAMES = list("abcd")


def draw(seed, count, present=4):
    """Logits are rounded, so that there are ties."""
    random = np.random.default_rng(seed)
    labels = random.permutation(np.arange(count) % present)
    odds = np.exp((random.normal(size=(count, 4)) + 1.5 * np.eye(4)[labels]).round())
    return odds / odds.sum(1, keepdims=True), labels, random.integers(0, count // 2, count)


def assert_matches_scikit_learn(found, probabilities, labels):
    answers, confidence = probabilities.argmax(1), probabilities.max(1)
    assert found.confusion == metrics.confusion_matrix(labels, answers, labels=range(4)).tolist()
    assert found.accuracy.value == pytest.approx(metrics.accuracy_score(labels, answers))
    balanced = metrics.recall_score(labels, answers, labels=np.unique(labels), average="macro")
    assert found.balanced_accuracy.value == pytest.approx(balanced)
    for at, own in enumerate(found.classes.values()):
        specificity = metrics.recall_score(labels != at, answers != at)
        assert own.specificity.value == pytest.approx(specificity)
        if at not in labels:
            assert (own.sensitivity, own.auroc) == (None, None)
            continue
        sensitivity = metrics.recall_score(labels == at, answers == at)
        assert own.sensitivity.value == pytest.approx(sensitivity)
    right, sure = calibration_curve(answers == labels, confidence, n_bins=10, pos_label=True)
    assert [point.accuracy for point in found.calibration] == pytest.approx(right)
    assert [point.confidence for point in found.calibration] == pytest.approx(sure, abs=1e-4)
    error = np.average(abs(right - sure), weights=[point.images for point in found.calibration])
    assert found.calibration_error.value == pytest.approx(error, abs=1e-4)


@given(st.integers(0, 999), st.integers(12, 200), st.integers(2, 4))
def test_a_silo_s_figures(seed, count, present):
    probabilities, labels, groups = draw(seed, count, present)
    found = SitePerformance.of(evaluate(probabilities, labels, groups), NAMES)
    assert_matches_scikit_learn(found, probabilities, labels)
    areas = [metrics.roc_auc_score(labels == at, probabilities[:, at]) for at in range(present)]
    assert [found.classes[name].auroc.value for name in NAMES[:present]] == pytest.approx(areas)
    assert found.auroc.value == pytest.approx(np.mean(areas))


def test_summaries_add_up_to_the_figures_of_all_images():
    silos = [draw(0, 300), draw(1, 40, present=2), draw(2, 90, present=3)]
    found = SitePerformance.of(pool([evaluate(*silo) for silo in silos]), NAMES)
    probabilities, labels, _ = (np.concatenate(parts) for parts in zip(*silos, strict=True))
    assert_matches_scikit_learn(found, probabilities, labels)
    area = metrics.roc_auc_score(labels == 0, probabilities[:, 0])
    assert found.classes["a"].auroc.value == pytest.approx(area, abs=0.02)


@pytest.mark.parametrize("images_a_patient", [1, 6])
def test_intervals_hold_the_truth_about_as_often_as_they_claim(images_a_patient):
    random, groups = np.random.default_rng(0), np.arange(60).repeat(images_a_patient)
    labels, covered = groups % 2, []
    for _ in range(200):
        noise = 0.96 * random.normal(size=60)[groups] + 0.28 * random.normal(size=len(groups))
        positive = 1 / (1 + np.exp(-(2 * labels - 1) * 0.7 - noise))
        own = evaluate(np.stack([1 - positive, positive], 1), labels, groups).classes[1]
        # Φ(0.7) and Φ(1.4 / √2).
        pairs = (own.sensitivity, 0.758), (own.auroc, 0.839)
        covered.append([one.interval[0] < truth < one.interval[1] for one, truth in pairs])
    assert np.mean(covered, 0) == pytest.approx([0.95, 0.95], abs=0.035)


def test_three_right_answers_are_no_certainty():
    low, high = evaluate(np.eye(3), np.arange(3), np.arange(3)).accuracy.interval
    assert (low, high) == pytest.approx((0.4385, 1), abs=1e-3)


def test_nor_are_they_beside_a_common_class():
    labels = (np.arange(1003) < 3).astype(int)
    answers = np.where(np.arange(1003) >= 903, 1, labels)
    low, _ = evaluate(np.eye(2)[answers], labels, np.arange(1003)).balanced_accuracy.interval
    assert low < 0.8


def test_one_slip_leaves_the_mean_auroc_near_certain():
    labels = np.arange(200) % 10
    probabilities = np.eye(10)[labels] * 0.9 + 0.01
    probabilities[0, :2] = 0.91 - 1e-3, 0.92
    found = evaluate(probabilities, labels, np.arange(200)).mean_over_classes("auroc")
    assert 0.9 < found.interval[0] < found.value < 1
