"""What one run leaves."""

from pydantic import BaseModel


class Figures(BaseModel):
    """Of one model, as docs/compare.md defines them."""

    accuracy: float
    leaver_accuracy: float
    auc: float
    patch: float
    blend: float


class Forgetting(BaseModel):
    method: str
    rounds: int
    original: Figures
    retrain: Figures
    ours: Figures
    # After 10 more ordinary rounds.
    retrain_later: Figures
    ours_later: Figures


class Wait(BaseModel):
    method: str
    pretrained: bool
    rounds: int
    seconds: float
    retrain_seconds: float
    bytes: int
    retrain_bytes: int
