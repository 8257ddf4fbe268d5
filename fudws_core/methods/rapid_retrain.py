"""Rapid Retrain (arXiv 2203.07320): retraining with steps scaled by curvature. Exact.

The curvature is AdaHessian's, as in the public implementations, not the paper's diagonal Fisher.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from fudws_core.methods.base import Federation, Method, Outcome, finish
from fudws_core.settings import MethodSettings, setting
from fudws_core.site import Site
from fudws_core.training.loop import training_steps

BETAS = (0.9, 0.999)
# One probe often finds next to no curvature, and with the usual 1e-8 such a step wrecks the model.
EPSILON = 0.01


class RapidRetrainSettings(MethodSettings):
    rapid_retrain_rate: float = setting(0.01, "AdaHessian's learning rate.", gt=0)


class AdaHessian:
    def __init__(self, parameters: Sequence[Tensor], rate: float) -> None:
        self.parameters, self.rate, self.steps = parameters, rate, 0
        self.moments = [(torch.zeros_like(p), torch.zeros_like(p)) for p in parameters]

    def step(self, loss: Tensor) -> None:
        parameters = self.parameters
        gradients = torch.autograd.grad(loss, parameters, create_graph=True, materialize_grads=True)
        # One Hutchinson probe: z ⊙ Hz estimates the Hessian's diagonal. Only its square is used.
        slope = torch.stack([(g * (2 * torch.randint_like(g, 2) - 1)).sum() for g in gradients])
        curvatures = torch.autograd.grad(slope.sum(), parameters, materialize_grads=True)
        self.steps += 1
        first, second = (1 - beta**self.steps for beta in BETAS)
        with torch.no_grad():
            for p, g, h, (m, v) in zip(
                parameters, gradients, curvatures, self.moments, strict=True
            ):
                m.lerp_(g, 1 - BETAS[0])
                v.lerp_(h.square(), 1 - BETAS[1])
                p.sub_(self.rate * (m / first) / ((v / second).sqrt() + EPSILON))


def server(federation: Federation) -> Outcome:
    model = federation.train(federation.origin)
    for _ in range(federation.current.rounds - 1):
        model = federation.round(model)
    return Outcome(finish(federation, model))


def silo(site: Site) -> None:
    parameters = [parameter for parameter in site.model.parameters() if parameter.requires_grad]
    optimizer = AdaHessian(parameters, RapidRetrainSettings.of(site.settings).rapid_retrain_rate)
    # The fused attention kernels have no second derivative.
    with sdpa_kernel(SDPBackend.MATH):
        for _ in training_steps(site.recipe, site.training, optimizer.step):
            pass


METHOD = Method(server, silo, settings=RapidRetrainSettings, gives_evidence=True)
