import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from fudws_core.surgery import channels_to_keep, channels_to_train, freeze, prune, saliency, trim
from fudws_core.surgery.directions import sample_inputs
from fudws_core.surgery.precondition import BOOST, precondition, stiff_directions
from fudws_core.surgery.trim import trim_layer
from fudws_core.weights import weights_of


def with_weights(layer, weight, bias):
    layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    return layer


def test_saliency_averages_over_images_not_batches():
    first = with_weights(nn.Linear(2, 2), [[1.0, 0], [0, -2]], [0.0, 1])
    batches = [torch.tensor([[1.0, 1], [-3, 0]]), torch.tensor([[5.0, 4]])]
    found = saliency(nn.Sequential(first, nn.Linear(2, 2)), batches)
    assert list(found) == ["0"], "the head has no saliency"
    assert found["0"].tolist() == [(1 + 3 + 5) / 3, (1 + 1 + 7) / 3]


def test_saliency_averages_over_pixels_before_the_activation():
    conv = with_weights(nn.Conv2d(1, 2, 1), [[[[2.0]]], [[[-1.0]]]], [0.0, 1])
    model = nn.Sequential(conv, nn.ReLU(inplace=True), nn.Flatten(), nn.Linear(8, 2))
    found = saliency(model, [torch.tensor([[[[1.0, -1], [3, 0]]]])])
    assert found["0"].tolist() == [(2 + 2 + 6 + 0) / 4, (0 + 2 + 2 + 1) / 4]


def test_saliency_averages_over_tokens():
    model = nn.Sequential(with_weights(nn.Linear(1, 1), [[1.0]], [0.0]), nn.Linear(1, 2))
    assert saliency(model, [torch.tensor([[[1.0], [-2], [6]]])])["0"].tolist() == [3]


def test_masks_by_hand():
    local = {"a": torch.tensor([2.0, 3, 4, 6])}  # scaled: 0, 0.25, 0.5, 1
    assert channels_to_keep(local, 0.25)["a"].tolist() == [False, False, True, True]
    previous = {"a": torch.tensor([6.0, 3, 3, 8])}  # moved, scaled: 1, 0, 0.25, 0.5
    assert channels_to_train(local, previous, 0.25)["a"].tolist() == [True, False, False, True]


def test_equal_scores_keep_and_train_every_channel():
    flat = {"a": torch.ones(3)}
    assert channels_to_keep(flat, 0.9)["a"].all()
    assert channels_to_train(flat, flat, 0.9)["a"].all()


@given(
    st.lists(st.integers(0, 99), min_size=1, max_size=12), st.floats(0, 0.98), st.floats(0, 0.01)
)
def test_a_higher_threshold_only_prunes_more_and_never_all(values, threshold, more):
    scores = {"a": torch.tensor(values).double()}
    low, high = (channels_to_keep(scores, t)["a"] for t in (threshold, threshold + more))
    assert (low | ~high).all()
    assert high[scores["a"].argmax()]


def test_pruning_to_zero_and_to_the_origin():
    origin = {"0.weight": torch.full((2, 1), 9.0), "0.bias": torch.full((2,), 8.0)}
    for target, expected in ((None, [0, 0]), (origin, [9, 8])):
        model = nn.Sequential(with_weights(nn.Linear(1, 2), [[1.0], [2]], [3.0, 4]))
        prune(model, {"0": torch.tensor([True, False])}, target)
        assert model[0].weight.flatten().tolist() == [1, expected[0]]
        assert model[0].bias.tolist() == [3, expected[1]]


@pytest.mark.parametrize(
    "make_optimizer",
    [
        lambda parameters: torch.optim.SGD(parameters, 0.1, 0.9, weight_decay=0.1, fused=True),
        lambda parameters: torch.optim.AdamW(parameters, 0.1, weight_decay=0.1),
    ],
)
def test_frozen_channels_keep_their_bits(make_optimizer):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(2, 4, 3), nn.Flatten(), nn.Linear(4, 2))
    before, trainable = weights_of(model), torch.tensor([True, False, True, False])
    optimizer = make_optimizer(model.parameters())
    with freeze(model, {"0": trainable}, optimizer):
        for _ in range(5):
            model(torch.randn(8, 2, 3, 3)).square().sum().backward()
            optimizer.step()
            optimizer.zero_grad()
    for key in ("0.weight", "0.bias"):
        after = model.state_dict()[key]
        assert torch.equal(after[~trainable], before[key][~trainable])
        assert (after[trainable] != before[key][trainable]).all()


@given(*[st.integers(1, 3)] * 4, st.integers(0, 2))
def test_sampled_patches_are_what_a_convolution_multiplies(groups, kernel, stride, dilation, pad):
    torch.manual_seed(0)
    conv = nn.Conv2d(2 * groups, 3 * groups, kernel, stride, pad, dilation, groups, bias=False)
    images = torch.randn(2, 2 * groups, 8, 9)
    patches = sample_inputs(conv, images)
    outputs = (conv.weight.reshape(groups, 3, -1) @ patches.mT).flatten(0, 1)
    expected = conv(images).transpose(0, 1).flatten(1)
    assert torch.allclose(outputs.sort().values, expected.sort().values, atol=1e-5)


@torch.no_grad()
def test_trimming_by_hand():
    """Inputs vary along x alone, with energy 2, and have mean (0, 3)."""
    layer = with_weights(nn.Linear(2, 1), [[6.0, 5]], [0.0])
    trim_layer(layer, torch.tensor([[1.0, 1]]), torch.tensor([[1.0, 3], [-1, 3]]), strength=1)
    assert layer.weight[0].tolist() == pytest.approx([1 + 5 * 4 / (4 + 1), 1], abs=1e-5)
    assert layer.bias.item() == pytest.approx(4 * 3, abs=1e-4)


def test_nothing_of_the_old_head_late_layers_or_normalisation_survives_trimming():
    def trimmed(secret):
        torch.manual_seed(0)
        model = nn.Sequential(
            nn.Linear(4, 6), nn.LayerNorm(6), nn.ReLU(), nn.Linear(6, 6), nn.Linear(6, 3)
        )
        origin = weights_of(model)
        model[0].weight.data += 1
        for parameter in model[1:].parameters():
            parameter.data += secret
        trim(model, origin, torch.randn(20, 4), torch.arange(20) % 2)
        return weights_of(model)

    torch.testing.assert_close(trimmed(1.0), trimmed(-7.0), rtol=0, atol=0)


def test_preconditioning_by_hand():
    model = nn.Sequential(nn.Linear(2, 1))
    stiff = stiff_directions(model, torch.tensor([[1.0, 0], [-1, 0]]))  # energy 2 along x
    model[0].weight.grad = torch.tensor([[3.0, 1]])
    precondition(model, stiff)
    assert model[0].weight.grad[0].tolist() == pytest.approx([BOOST * 3 / (1 + 2), BOOST], abs=1e-4)
