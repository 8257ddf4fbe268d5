import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from fudws_core.evaluation.overlap import pool_overlaps
from fudws_core.surgery.channels import freeze, prune, saliency
from fudws_core.tasks.segmentation import Segmentation
from fudws_core.training.batches import augment_batch

TASK = Segmentation(["background", "a", "b"])


def test_dice_and_hd95_are_those_worked_out_by_hand():
    true, predicted = torch.zeros(2, 4, 30, 40, dtype=torch.long)
    true[:2, 5:15, 5:15], predicted[0, 5:15, 8:18] = 1, 1
    predicted[2, 0, 0] = 2
    logits = F.one_hot(predicted, 3).permute(0, 3, 1, 2).float()
    rows = TASK.condense(logits, true, in_full=True)
    found = TASK.evaluation(rows, None, np.arange(4))
    a, b = found.foreground
    # Shifted by 3 pixels; missed, which counts as the diagonal; invented; and rightly empty.
    assert (a.dice.value, a.hd95.value) == pytest.approx((0.7 / 2, (3 + 50) / 2))
    assert (a.missed, a.invented, b.dice, b.hd95, b.invented) == (1, 0, None, None, 1)
    assert found.dice.value == TASK.scores(rows, None).accuracy == pytest.approx(1.7 / 4)
    halves = [TASK.evaluation(rows[at::2], None, np.arange(2)) for at in (0, 1)]
    assert pool_overlaps(halves).foreground[0].hd95.value == a.hd95.value
    assert TASK.membership_scores(rows, None).argmax() == 3


def test_a_mask_moves_with_its_image():
    masks = torch.randint(3, (16, 32, 32))
    images = masks[:, None].expand(-1, 3, -1, -1).to(torch.uint8)
    moved, moved_masks = augment_batch(images, masks, "shift-flip")
    assert moved[:, 1].long().equal(moved_masks) and not moved_masks.equal(masks)


def test_surgery_takes_a_transposed_convolution_by_its_output_channels():
    torch.manual_seed(0)
    model = nn.Sequential(nn.ConvTranspose2d(3, 4, 2, 2), nn.Conv2d(4, 2, 1))
    images, mask = torch.randn(8, 3, 4, 4), {"0": torch.tensor([True, False, True, True])}
    before = model[0].weight.detach().clone()
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.5)
    with freeze(model, mask, optimizer):
        model(images).square().sum().backward()
        optimizer.step()
    assert (model[0].weight != before).any(0).flatten(1).any(1).equal(mask["0"])
    prune(model, mask)
    assert (saliency(model, [images])["0"] > 0).equal(mask["0"])


@pytest.mark.parametrize("wrong", [-torch.inf, torch.inf, torch.nan])
def test_a_row_is_finite_only_if_its_logits_are(wrong):
    logits, empty = torch.zeros(2, 3, 8, 8), torch.zeros(2, 8, 8, dtype=torch.long)
    logits[1, 2, 0, 0] = wrong
    rows = TASK.condense(logits, empty, in_full=True)
    assert rows.isfinite().flatten(1).all(1).tolist() == [True, False]
