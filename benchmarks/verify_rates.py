"""How often `fudws verify` gives each verdict, on made-up scores whose true AUC is known."""

from collections import Counter
from statistics import NormalDist

import numpy as np

from fudws_core.audit.leaver import judge
from fudws_core.audit.membership import MembershipTest

TRIALS = 1000
CONTROL_AUC = 0.7


def scores(test: MembershipTest, auc: float, random: np.random.Generator) -> np.ndarray:
    shift = 2**0.5 * NormalDist().inv_cdf(auc)
    return random.normal(size=len(test.groups)) + shift * test.is_member


def rates(held_out: int, auc: float) -> str:
    random, patients = np.random.default_rng(0), np.arange(5 * held_out)
    test, verdicts = MembershipTest(patients >= held_out, patients), Counter[str]()
    for _ in range(TRIALS):
        before, after = scores(test, CONTROL_AUC, random), scores(test, auc, random)
        verdict, _ = judge(test, test.measure(after, before), test.measure(before), True)
        verdicts[verdict] += 1
    shares = (verdicts[name] / TRIALS for name in ("passed", "unverified", "failed"))
    return " / ".join(f"{100 * share:.1f}" for share in shares)


if __name__ == "__main__":
    for held_out in (20, 100, 200, 500, 1000):
        print("|", held_out, *(f"| {rates(held_out, auc)}" for auc in (0.5, 0.55, 0.6)), "|")
