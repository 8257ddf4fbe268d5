import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fudws_core.protocol import Job, Parcel
from fudws_core.sums.fixed_point import FixedPoint, agree_on_scale, magnitudes_of

JOBS = {
    "patch": Job(action="train", parcel=Parcel(hash="0" * 64)),
    "half": Job(action="train", half=True),
    "whole": Job(action="train"),
}
quick = settings(max_examples=40, deadline=None, derandomize=True)


def summed(changes, weights, job):
    bounds = [(weight, magnitudes_of(c)) for weight, c in zip(weights, changes, strict=True)]
    fixed_point = FixedPoint(changes[0], agree_on_scale(changes[0], job, bounds))
    total = fixed_point.zeros()
    for change, weight in zip(changes, weights, strict=True):
        fixed_point.add(total, fixed_point.encode(change, weight))
    return fixed_point, total


@quick
@given(
    st.lists(st.tuples(st.floats(1, 1e9), st.integers(-70, 55)), min_size=1, max_size=12),
    st.sampled_from(list(JOBS)),
    st.sampled_from([-1, 1]),
)
def test_a_secure_sum_cannot_overflow_with_every_silo_at_its_bound(silos, form, sign):
    weights, values = [w for w, _ in silos], [sign * 2.0**e * (1 - 2**-24) for _, e in silos]
    changes = [{"large": torch.full((64, 64), x), "small": torch.full((3,), x)} for x in values]
    fixed_point, total = summed(changes, weights, JOBS[form])
    expected = sum(w * x for w, x in zip(weights, values, strict=True)) / sum(weights)
    for name, mean in fixed_point.mean(total, sum(weights)).items():
        rounding = len(silos) * fixed_point.steps[name] / sum(weights)
        assert (mean - expected).abs().max() <= rounding + abs(expected) * 2**-22
    assert fixed_point.is_sound(total)


@pytest.mark.parametrize(
    ("form", "silos", "bytes_each", "error"),
    [("patch", 4, 1, 0.05), ("patch", 20, 2, 1e-3), ("half", 4, 2, 2e-4), ("whole", 4, 4, 1e-6)],
)
def test_secure_codes_are_small_and_close_to_the_mean_in_any_order(form, silos, bytes_each, error):
    torch.manual_seed(0)
    changes = [{"w": torch.randn(256, 256)} for _ in range(silos)]
    weights = [1.5 + n for n in range(silos)]
    fixed_point, total = summed(changes, weights, JOBS[form])
    exact = sum(w * c["w"] for w, c in zip(weights, changes, strict=True)) / sum(weights)
    assert (fixed_point.mean(total, sum(weights))["w"] - exact).std() < error
    assert fixed_point.size // 256**2 == bytes_each
    assert summed(changes[::-1], weights[::-1], JOBS[form])[1] == total


def test_a_secure_sum_keeps_frozen_weights_counters_and_flags():
    def change(value, flag):
        frozen = torch.zeros(64, 64)
        frozen[0] = value
        return {"w": frozen, "count": torch.tensor(value), "flag": torch.tensor([flag, True])}

    fixed_point, total = summed([change(4, False), change(8, True)], [3, 1], JOBS["half"])
    mean = fixed_point.mean(total, 4)
    assert not mean["w"][1:].any() and mean["count"].equal(torch.tensor(5))
    assert mean["flag"].tolist() == [False, True]


@quick
@given(st.data())
def test_any_changed_byte_of_a_secure_sum_is_noticed(data):
    change = {"large": torch.ones(64, 65), "small": torch.ones(5)}
    fixed_point, total = summed([change], [1], JOBS["patch"])
    total[data.draw(st.integers(0, len(total) - 1))] ^= data.draw(st.integers(1, 255))
    assert not fixed_point.is_sound(total)
