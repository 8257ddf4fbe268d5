import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from fudws_core.weights import add, average, difference, halve, pack, unpack, weights_of


def test_batch_norm_buffers_are_averaged_by_count_and_keep_their_types():
    first, second = weights_of(nn.BatchNorm1d(1)), weights_of(nn.BatchNorm1d(1))
    first.update(running_var=torch.tensor([1.0]), num_batches_tracked=torch.tensor(10))
    second.update(running_var=torch.tensor([5.0]), num_batches_tracked=torch.tensor(21))
    second.update(running_mean=torch.tensor([-8.0]))
    mean = average([(first, 30), (second, 10)], like=first)
    assert (mean["running_mean"].item(), mean["running_var"].item()) == (-2, 2)
    assert mean["num_batches_tracked"].dtype == torch.int64
    assert mean["num_batches_tracked"].item() == 13


@given(st.lists(st.integers(1, 10**6), min_size=1, max_size=9), st.integers(0, 99))
def test_an_average_lies_between_its_parts_and_keeps_shared_bits(counts, seed):
    torch.manual_seed(seed)
    shared = torch.randn(50)
    updates = [({"own": torch.randn(50), "shared": shared}, count) for count in counts]
    mean = average(updates, like=updates[0][0])
    own = torch.stack([weights["own"] for weights, _ in updates])
    assert ((own.amin(0) <= mean["own"]) & (mean["own"] <= own.amax(0))).all()
    assert torch.equal(mean["shared"], shared)


def test_a_half_precision_difference_keeps_a_small_step_and_a_large_variance():
    old = {"weight": torch.ones(2, 2), "running_var": torch.tensor([1e6])}
    new = {"weight": old["weight"] + 1e-4, "running_var": torch.tensor([3e6])}
    restored = add(old, unpack(pack(halve(difference(new, old)))))
    assert (restored["weight"] - 1).flatten().tolist() == pytest.approx([1e-4] * 4, rel=0.01)
    assert restored["running_var"].item() == 3e6
