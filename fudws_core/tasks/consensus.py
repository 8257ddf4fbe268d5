"""Logistic regression on all silos' features, though no feature leaves its silo.

It is ADMM in Douglas and Rachford's form. Each silo fits a head that stays near the agreed one, and
the mean of their proposals is the next agreed head. It converges to the fit on the pooled features,
with each silo weighed as in that mean.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from fudws_core.tasks.classification import errors_of
from fudws_core.tasks.multilabel import label_losses
from fudws_core.weights import Weights

# All for features that have been centred, and scaled to a mean variance of 1.
WEIGHT_DECAY, PULL, RELAXATION = 0.02, 0.2, 1.7
# The bias is the weight of this constant feature. A large one lets it move as freely as the rest.
BIAS_FEATURE = 5.0
# A bound on the log loss's curvature, which makes every step safe.
CURVATURE = 0.4
SOLVER_STEPS, SOLVER_MOMENTUM = 20, 0.8
ROWS_AT_ONCE = 4096
# Calibration multiplies the logits by one of these.
SHARPNESSES = [round(2 ** (step / 4), 3) for step in range(-8, 7)]


def blank_head(classes: int, features: int) -> Weights:
    """A variance of 0 tells each silo to standardise its features by itself this once."""
    return {
        "weight": torch.zeros(features + 1, classes),
        "mean": torch.zeros(features),
        "variance": torch.zeros(1),
    }


def as_layer(head: Weights) -> tuple[Tensor, Tensor]:
    """The weight and bias of the Linear layer that gives the same logits on raw features."""
    weight = head["weight"][:-1].T / head["variance"].sqrt()
    return weight, head["weight"][-1] * BIAS_FEATURE - weight @ head["mean"]


def propose(
    agreed: Weights, own: Weights | None, features: Tensor, labels: Tensor, importance: Tensor
) -> tuple[Weights, Tensor]:
    """A silo's proposal, and the fit behind it. `own` holds the last proposal's "weight" and "fit".

    `importance` says how much each image counts.
    """
    variance = features.var(0, correction=0).mean().clamp(min=1e-12)
    statistics = {"mean": features.mean(0), "variance": variance[None]}
    common = agreed if agreed["variance"] > 0 else statistics
    standardised = (features - common["mean"]) / common["variance"].sqrt()
    inputs = F.pad(standardised, (0, 1), value=BIAS_FEATURE)
    head = agreed["weight"]
    last, start = (own["weight"], own["fit"]) if own else (head, head)
    fit = fit_near(2 * head - last, start, inputs, labels, importance / importance.sum())
    # Its own statistics go only once. A later sum that lacked this silo would give them away.
    return {**common, "weight": last + RELAXATION * (fit - head)}, fit


def fit_near(
    anchor: Tensor, start: Tensor, inputs: Tensor, labels: Tensor, shares: Tensor
) -> Tensor:
    """Minimise the log loss plus the pull toward `anchor`, by whitened Nesterov steps."""
    decay = F.pad(torch.full((len(anchor) - 1, 1), WEIGHT_DECAY), (0, 0, 0, 1))
    weighted = (inputs * shares[:, None]).T
    # In float32, the steps diverge at a silo whose features lie far from the others'.
    curvature = (decay + PULL)[:, 0].diag().double()
    for rows, own in zip(inputs.split(ROWS_AT_ONCE), shares.split(ROWS_AT_ONCE), strict=True):
        scaled = rows.double() * own.sqrt()[:, None]
        curvature.addmm_(scaled.T, scaled, alpha=CURVATURE)
    whitening = torch.cholesky_inverse(torch.linalg.cholesky(curvature))
    fit = ahead = start
    for step in range(SOLVER_STEPS):
        errors = errors_of(inputs @ ahead, labels)
        gradient = weighted @ errors + decay * ahead + PULL * (ahead - anchor)
        earlier, fit = fit, ahead - (whitening @ gradient.double()).float()
        ahead = fit + min(SOLVER_MOMENTUM, step / (step + 3)) * (fit - earlier)
    return fit


def losses_by_sharpness(logits: Tensor, labels: Tensor) -> dict[str, float]:
    """Sums, which add up over silos. Half a supposed error keeps a few images from proving much."""
    doubt = 0.5 / (len(labels) + 1)

    def loss(scaled: Tensor) -> Tensor:
        if labels.ndim > 1:
            return label_losses(scaled, labels * (1 - doubt) + doubt / 2).sum()
        return F.cross_entropy(scaled, labels, reduction="sum", label_smoothing=doubt)

    return {str(sharpness): loss(logits * sharpness).item() for sharpness in SHARPNESSES}
