"""The statistics behind `passed`, and that they can fail."""

import numpy as np
import pytest

from fudws_core.audit.guard import ALL, clear_losses
from fudws_core.audit.membership import MembershipTest
from fudws_core.audit.probes import is_probe
from fudws_core.audit.verdict import CandidateTest, interval, pool, why_untestable
from fudws_core.protocol import Membership, Scores


def membership(auc, error=0.012):
    return Membership(auc=auc, variance=error**2, members=1000, others=1000)


def silo(auc, error=0.012, accuracy=0.9):
    probes = membership(auc, error)
    return {"a": Scores(images=1000, accuracy=accuracy, balanced_accuracy=accuracy, probes=probes)}


def test_auc_by_hand():
    test = MembershipTest(np.array([True, True, False, False]), np.arange(4))
    assert test.measure(np.array([3.0, 1, 1, 2])).auc == (1 + 1 + 0.5 + 0) / 4


@pytest.mark.parametrize("images_a_patient", [1, 8])
def test_intervals_cover_chance_as_often_as_they_claim(images_a_patient):
    random, groups = np.random.default_rng(0), np.arange(100).repeat(images_a_patient)
    test, covered = MembershipTest(groups < 50, groups), 0
    for _ in range(400):
        margins = random.normal(size=100)[groups] + 0.3 * random.normal(size=len(groups))
        low, high = interval(test.measure(margins))
        covered += low < 0.5 < high
    assert 0.91 < covered / 400 < 0.98


def test_silos_are_pooled_by_size():
    small = Membership(auc=0.9, variance=0.01, members=10, others=10)
    large = Membership(auc=0.5, variance=0.001, members=30, others=30)
    pooled = pool([small, large])
    assert (pooled.auc, pooled.variance) == pytest.approx((0.6, 0.01 / 16 + 0.001 * 9 / 16))


@pytest.mark.parametrize(
    ("before", "after", "passes"),
    [
        (silo(0.7), silo(0.505), True),
        (silo(0.7), silo(0.7), False),
        (silo(0.7), silo(0.535), False),
        (silo(0.7), silo(0.45), False),
        (silo(0.7), silo(0.5, error=0.03), False),
        (silo(0.7), silo(0.5, accuracy=0.8), False),
        (silo(0.51), silo(0.48), False),
        (silo(0.53), silo(0.515), False),
    ],
)
def test_passed_needs_all_three_things(before, after, passes):
    assert CandidateTest.of(before, after, 0.03).passed == passes


def test_what_cannot_be_tested_is_named():
    assert why_untestable(silo(0.7)) is None
    assert "too few" in why_untestable(silo(0.7, error=0.03))
    assert "no memory" in why_untestable(silo(0.505))


def test_probes_are_whole_patients_and_fresh_for_each_erasure():
    groups = np.arange(2000, dtype=np.uint64).repeat(2)
    first, second = is_probe(groups, 0.2, 0), is_probe(groups, 0.2, 1)
    assert (first[::2] == first[1::2]).all()
    assert first.mean() == pytest.approx(0.2, abs=0.03)
    assert (first & second).mean() == pytest.approx(0.04, abs=0.02)


def test_the_silos_that_tested_the_control_must_all_test_the_candidate():
    control, after = silo(0.6) | {"b": silo(0.6)["a"]}, silo(0.5) | {"b": silo(0.5)["a"]}
    assert CandidateTest.against_control(control, control, after, 0.03).passed
    assert not CandidateTest.against_control(control, control, silo(0.5), 0.03).passed


def scores(accuracy, images):
    return Scores(images=images, accuracy=accuracy, balanced_accuracy=accuracy)


@pytest.mark.parametrize(
    ("before", "after", "losers"),
    [
        # The pooled figure holds, as the large silo gains.
        ([(0.97, 200), (0.8, 800)], [0.9, 0.82], {"0"}),
        # Two images of thirty can be chance.
        ([(0.97, 30), (0.8, 800)], [0.9, 0.8], set()),
        ([(0.9, 10**5)], [0.88], set()),
        ([(0.8, 50)] * 20, [0.74] * 20, {ALL}),
    ],
)
def test_a_loss_counts_if_it_is_past_both_the_tolerance_and_chance(before, after, losers):
    old = {str(at): scores(*pair) for at, pair in enumerate(before)}
    new = {name: scores(after[int(name)], found.images) for name, found in old.items()}
    assert clear_losses(old, new, 0.03).keys() == losers
