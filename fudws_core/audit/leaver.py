"""The leaver's own test: do its training images still stand out from its held-out ones?"""

from statistics import NormalDist
from typing import Literal

import numpy as np

from fudws_core.audit.membership import MembershipTest
from fudws_core.audit.verdict import CHANCE, MARGIN, Z_90, CandidateTest, interval
from fudws_core.protocol import Membership
from fudws_core.records import Record

Finding = Literal["passed", "failed", "unverified"]

# On each side. With fewer, the intervals cannot be trusted.
FEWEST_PATIENTS = 20
# `failed` is an accusation: a model that never saw the images earns it about once in 100 tests.
Z_FAILED = NormalDist().inv_cdf(0.995)
NEGLIGIBLE = 0.02
FALSE_POSITIVES = 0.01
RESAMPLES = 1000


class Figure(Record):
    """With its 90% interval, by patient."""

    value: float
    low: float
    high: float


def auc_figure(test: Membership) -> Figure:
    low, high = interval(test, Z_90)
    return Figure(value=test.auc, low=max(0, low), high=min(1, high))


def true_positives(test: MembershipTest, margins: np.ndarray) -> Figure | None:
    """The share of members that score above all but 1% of the others, if there are 100 others."""
    if (~test.is_member).sum() < 1 / FALSE_POSITIVES:
        return None
    # Highest first, and in a tie the others before the members.
    order = np.lexsort((test.is_member, -margins))
    is_member, groups = test.is_member[order], np.unique(test.groups, return_inverse=True)[1][order]

    def rate(weights: np.ndarray, unseen: int = 0) -> float:
        false = np.cumsum(weights * ~is_member) + unseen
        caught = is_member & (false <= FALSE_POSITIVES * false[-1])
        return float(weights[caught].sum() / max(1, weights[is_member].sum()))

    # Resampling alone never finds a higher score than it was given, so one such image is added.
    random, count = np.random.default_rng(0), groups.max() + 1
    rates = [rate(random.poisson(1, count)[groups], random.poisson(1)) for _ in range(RESAMPLES)]
    value, (low, high) = rate(np.ones(len(groups))), np.quantile(rates, [0.05, 0.95])
    return Figure(value=value, low=min(low, value), high=max(high, value))


def patients(test: MembershipTest) -> tuple[int, int]:
    """Among the members, and among the others."""
    members, others = test.groups[test.is_member], test.groups[~test.is_member]
    return len(np.unique(members)), len(np.unique(others))


def judge(
    test: MembershipTest, model: Membership | None, control: Membership | None, random_split: bool
) -> tuple[Finding, str]:
    """The verdict, and its reason in plain words."""
    training, held_out = patients(test)
    if model is None or min(training, held_out) < FEWEST_PATIENTS:
        return "unverified", (
            f"There are too few patients to tell: {training} trained on and {held_out} held out, "
            f"where each side needs {FEWEST_PATIENTS}."
        )
    if not random_split:
        return "unverified", (
            "These images came with their own train/test split. If its sides differ by date or "
            "scanner, they differ for any model. If it was drawn at random, add --split-is-random."
        )
    low, high = interval(model, Z_FAILED)
    if not low <= CHANCE <= high and abs(model.auc - CHANCE) > NEGLIGIBLE:
        return "failed", (
            "The model treats your training images differently from your held-out images, so it "
            "still carries traces of them. Ask the coordinator for `fudws forget --method retrain`."
        )
    if control is None:
        return "unverified", (
            "There is no model from before you left, so nothing shows that this test could have "
            "found anything. Give an earlier export with --before."
        )
    look = CandidateTest(
        before=control, after=model, accuracy_before=None, accuracy_after=None, accuracy_tolerance=0
    )
    if not look.had_signal:
        return "unverified", (
            "Even the model from before you left shows no memory of your images, so this test "
            "cannot tell a model that learned from them from one that did not."
        )
    if not look.fell:
        return "unverified", "The model's AUC is not clearly lower than it was before you left."
    low, high = interval(model, Z_90)
    if not CHANCE - MARGIN < low <= high < CHANCE + MARGIN:
        return "unverified", (
            f"The AUC fell, but its interval reaches outside {CHANCE} ± {MARGIN}. Some memory may "
            "remain, or there are too few patients to rule that out."
        )
    return "passed", (
        "Your training images stood out in the model from before you left, and in this one they "
        "are near chance. That covers memorised images only, and is evidence, not proof."
    )
