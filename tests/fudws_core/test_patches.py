import torch
from hypothesis import given
from hypothesis import strategies as st

from fudws_core.patches import apply_patch, compress, compressed_layout, expand, replacing
from fudws_core.weights import fault_in, pack, unpack


@given(st.integers(1, 90), st.integers(1, 301), st.integers(0, 99))
def test_a_change_comes_back_within_half_a_step_of_its_row(rows, columns, seed):
    torch.manual_seed(seed)
    scales = 10.0 ** torch.randint(-6, 3, (rows, 1, 1))
    change = {"weight": torch.randn(rows, columns, 3) * scales, "bias": torch.randn(rows)}
    change["weight"][0] = 0
    patch = unpack(pack(compress(change)))
    assert fault_in(patch, compressed_layout(change)) is None
    restored = expand(patch, change)
    errors = (restored["weight"] - change["weight"]).abs().amax((1, 2))
    assert (errors <= change["weight"].abs().amax((1, 2)) / 13.99).all()
    assert restored["bias"].equal(change["bias"])


def test_a_patch_takes_an_eighth_of_the_bytes():
    change = {"weight": torch.randn(256, 1024)}
    assert len(pack(compress(change))) < len(pack(change)) / 7.8


def test_a_patch_adds_replaces_or_leaves_each_weight():
    base = {name: torch.ones(2) for name in "abc"} | {"mask": torch.tensor([True, False])}
    change = {"a": torch.ones(2), "mask": torch.tensor([False, False])}
    patched = apply_patch(base, compress(change) | replacing({"b": torch.zeros(2)}))
    assert {name: tensor.tolist() for name, tensor in patched.items()} == {
        "a": [2, 2],
        "b": [0, 0],
        "c": [1, 1],
        "mask": [False, False],
    }
