"""From the silos' summaries to a verdict. Nothing here needs torch."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import NormalDist
from typing import Literal

from fudws_core.evaluation.figures import Z_95
from fudws_core.protocol import Membership, Scores
from fudws_core.records import Record

Verdict = Literal["exact", "passed", "unverified"]
BySilo = Mapping[str, Scores]

MEANINGS: dict[Verdict, str] = {
    "exact": "The model was built without any of the leaver's images.",
    "passed": (
        "Test images that the old model had memorised no longer stand out. That covers memorised "
        "images only, and is evidence, not proof."
    ),
    "unverified": "Nothing shows that the leaver's influence is gone. --method solo removes it.",
}

CHANCE = 0.5
MARGIN = 0.05
# A control is judged by its 90% interval, and a candidate by its 95% interval.
Z_90 = NormalDist().inv_cdf(0.95)
# With a larger standard error, even a retrained model would fail more often than pass.
LARGEST_ERROR = MARGIN / (Z_95 + NormalDist().inv_cdf(0.75))


def pooled_accuracy(scores: Iterable[Scores], balanced: bool = False) -> float | None:
    pairs = [(s.balanced_accuracy if balanced else s.accuracy, s.images) for s in scores]
    total = sum(images for _, images in pairs)
    return sum(accuracy * images for accuracy, images in pairs) / total if total else None


def pool(tests: Sequence[Membership]) -> Membership | None:
    """AUCs are taken within silos, or they would measure how the silos differ."""
    sizes = [test.members * test.others / (test.members + test.others or 1) for test in tests]
    if not sum(sizes):
        return None
    shares = [(size / sum(sizes), test) for size, test in zip(sizes, tests, strict=True)]
    drops = [w**2 * test.drop_variance for w, test in shares if test.drop_variance is not None]
    return Membership(
        auc=min(1, sum(w * test.auc for w, test in shares)),
        variance=sum(w**2 * test.variance for w, test in shares),
        members=sum(test.members for test in tests),
        others=sum(test.others for test in tests),
        drop_variance=sum(drops) if len(drops) == len(tests) else None,
    )


def pooled_probes(scores: Iterable[Scores]) -> Membership | None:
    return pool([silo.probes for silo in scores if silo.probes])


def interval(test: Membership, z: float = Z_95) -> tuple[float, float]:
    reach = z * math.sqrt(test.variance)
    return test.auc - reach, test.auc + reach


def has_signal(test: Membership | None) -> bool:
    return test is not None and interval(test, Z_90)[0] > CHANCE


def why_untestable(before: BySilo) -> str | None:
    """Why no surgery on this model could earn `passed`, if none could."""
    probes = pooled_probes(before.values())
    if probes is None:
        return "no remaining silo has randomly held-out images to test with"
    if math.sqrt(probes.variance) > LARGEST_ERROR:
        return (
            f"there are too few images to test with ({probes.members} probes and "
            f"{probes.others} held-out images)"
        )
    if not has_signal(probes):
        return f"the model shows no memory of its training images (probe AUC {probes.auc:.3f})"
    return None


class CandidateTest(Record):
    """One test of one candidate model against a control, which `before` is of."""

    before: Membership | None
    after: Membership | None
    accuracy_before: float | None
    accuracy_after: float | None
    accuracy_tolerance: float
    # The control had the candidate's recovery, without the cut. Otherwise it is the old model.
    control_recovered: bool = False

    @classmethod
    def of(cls, before: BySilo, after: BySilo, accuracy_tolerance: float) -> "CandidateTest":
        silos = sorted(before.keys() & after.keys())
        tested = [silo for silo in silos if before[silo].probes and after[silo].probes]
        return cls(
            before=pooled_probes(before[silo] for silo in tested),
            after=pooled_probes(after[silo] for silo in tested),
            accuracy_before=pooled_accuracy(before[silo] for silo in silos),
            accuracy_after=pooled_accuracy(after[silo] for silo in silos),
            accuracy_tolerance=accuracy_tolerance,
        )

    @classmethod
    def against_control(
        cls, old: BySilo, control: BySilo, after: BySilo, accuracy_tolerance: float
    ) -> "CandidateTest":
        """Accuracy still counts from the old model's. The same silos must test both models."""
        accuracy = cls.of(old, after, accuracy_tolerance)
        tested = [silo for silo in sorted(control) if control[silo].probes]
        is_whole = all(silo in after and after[silo].probes for silo in tested)
        probes = {
            "before": pooled_probes(control[silo] for silo in tested),
            "after": pooled_probes(after[silo] for silo in tested) if is_whole else None,
        }
        return accuracy.model_copy(update={**probes, "control_recovered": True})

    @property
    def had_signal(self) -> bool:
        return has_signal(self.before)

    @property
    def fell(self) -> bool:
        if self.before is None or self.after is None:
            return False
        variance = self.after.drop_variance
        if variance is None:
            variance = self.before.variance + self.after.variance
        return self.before.auc - self.after.auc > Z_95 * math.sqrt(variance)

    @property
    def at_chance(self) -> bool:
        return self.after is not None and all(
            abs(end - CHANCE) < MARGIN for end in interval(self.after)
        )

    @property
    def still_remembers(self) -> bool:
        """The probes stand out beyond doubt, upward or downward."""
        if self.after is None:
            return False
        low, high = interval(self.after)
        return not low <= CHANCE <= high

    @property
    def kept_accuracy(self) -> bool:
        if self.accuracy_before is None or self.accuracy_after is None:
            return False
        return self.accuracy_after >= self.accuracy_before - self.accuracy_tolerance

    @property
    def forgot(self) -> bool:
        return self.had_signal and self.fell and self.at_chance

    @property
    def passed(self) -> bool:
        return self.forgot and self.kept_accuracy
