import pytest
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression

from fudws_core.tasks.consensus import (
    WEIGHT_DECAY,
    as_layer,
    blank_head,
    losses_by_sharpness,
    propose,
)
from fudws_core.weights import average


def test_silos_that_lack_classes_reach_the_fit_on_the_pooled_features():
    torch.manual_seed(0)
    centres, silos = torch.randn(4, 12), []
    for classes, count in (([0, 1], 300), ([1, 2, 3], 60), ([0, 3], 120)):
        labels = torch.tensor(classes).repeat(count // len(classes))
        silos.append((40 + 7 * (centres[labels] + 2 * torch.randn(count, 12)), labels))
    head, kept = blank_head(4, 12), [None] * 3
    for _ in range(80):
        fits = [
            propose(head, own, x, y, torch.ones(len(y)))
            for own, (x, y) in zip(kept, silos, strict=True)
        ]
        kept = [{"weight": proposal["weight"], "fit": fit} for proposal, fit in fits]
        head = average(((p, len(y)) for (p, _), (_, y) in zip(fits, silos, strict=True)), head)

    features, labels = (torch.cat(parts) for parts in zip(*silos, strict=True))
    scaled = (features - features.mean(0)) / head["variance"].sqrt()
    pooled = LogisticRegression(C=1 / (WEIGHT_DECAY * len(labels)), tol=1e-8).fit(scaled, labels)
    ours = F.linear(features, *as_layer(head)).softmax(1)
    assert ours.numpy() == pytest.approx(pooled.predict_proba(scaled), abs=0.01)


@pytest.mark.parametrize("overconfidence", [0.5, 1, 2])
def test_the_least_loss_undoes_overconfidence(overconfidence):
    torch.manual_seed(0)
    logits = 2 * torch.randn(5000, 5)
    labels = torch.multinomial(logits.softmax(1), 1)[:, 0]
    losses = losses_by_sharpness(logits * overconfidence, labels)
    assert float(min(losses, key=losses.get)) == 1 / overconfidence
