"""The FU-DWS paper's experiments, as arguments of `fudws compare`."""

from dataclasses import dataclass, field, replace
from typing import Any

from fudws.compare.spec import EXTRAS

BASELINES = ["rapid-retrain", "federaser", "increase-loss", "class-pruning", "fedsalun"]
PAPERS = [*BASELINES, "fudws-paper"]
EVERY = [*PAPERS, "paper-tau", "not", "fedosd", "finetune", "random-mask", "fudws"]
ABLATIONS = ["no-pruning", "no-freezing", "no-resetting"]
DIGITS, OFFICE, PACS = "digits", "office_caltech10", "pacs"


@dataclass(frozen=True)
class Experiment:
    # The paper's table or figure, and the forms that its results are shown in.
    source: str
    data: str
    leaver: str
    methods: list[str] = field(default_factory=lambda: EVERY)
    forms: tuple[str, ...] = ("differences",)
    settings: dict[str, Any] = field(default_factory=dict)
    compare: dict[str, Any] = field(default_factory=dict)


WITH_RECOVERY = ("differences", "recovery")
REDUCED = {
    "digits-mnist": Experiment("Table 1", DIGITS, "mnist"),
    "office-caltech": Experiment("Tables 1 and 2", OFFICE, "caltech", forms=WITH_RECOVERY),
    "pacs-art": Experiment("Table 1", PACS, "art_painting"),
    "office-webcam": Experiment("Tables 2 and 3", OFFICE, "webcam", forms=WITH_RECOVERY),
    "ablation": Experiment("Table 4", OFFICE, "webcam", ["fudws-paper", *ABLATIONS], ("ablation",)),
    "two-silos": Experiment(
        "Table 5",
        OFFICE,
        "amazon",
        ["increase-loss", "fudws-paper", "paper-tau", "fudws"],
        settings={"silos-per-domain": 2},
    ),
    "thresholds": Experiment(
        "Figure 8", OFFICE, "webcam", ["prune", "freeze"], (), compare={"skip": EXTRAS}
    ),
    # On a leaver and a seed that no other reduced experiment has.
    "tuning": Experiment(
        "three settings for each method",
        PACS,
        "cartoon",
        [f"tuned-{method}" for method in (*PAPERS, "fedosd")],
        (),
        settings={"seed": 100},
        compare={"seeds": 1, "skip": EXTRAS},
    ),
}

DIGIT_CNN = {"model": "digit-cnn", "rounds": 10, "recovery-rounds": 10}
FULL = REDUCED | {
    "digits-mnist": replace(REDUCED["digits-mnist"], settings=DIGIT_CNN),
    "digits-synth": Experiment("Table 3", DIGITS, "synth_digits", settings=DIGIT_CNN),
    "digits-mnist-m": Experiment("Table 3", DIGITS, "mnist_m", settings=DIGIT_CNN),
    "pacs-cartoon": Experiment("Table 3", PACS, "cartoon"),
    **{
        name: Experiment(
            "Figure 4", OFFICE, "caltech", settings={"model": model, "pretrained": True}
        )
        for name, model in (("resnet50", "resnet50"), ("vit", "vit_base_patch16_224"))
    },
}
SIZES = {"reduced": REDUCED, "full": FULL}
