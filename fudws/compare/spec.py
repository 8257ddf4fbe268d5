"""What a comparison is to run. Importing it does not import torch."""

from itertools import product
from typing import Any, Literal, get_args

from fudws_core.errors import FudwsError, suggest
from fudws_core.methods.table import METHODS, NEED_THE_LEAVER
from fudws_core.settings import FIXED_AT_INIT, Options, Settings, kebab, setting

Trigger = Literal["patch", "blend", "pixels", "stripes"]
Extra = Literal["durability", "shortened", "probe-test", "relearning", "last-rounds", "diagnostics"]
EXTRAS: tuple[Extra, ...] = get_args(Extra)
BUILT_IN = [*METHODS, *NEED_THE_LEAVER]
# The method that all others are judged against.
RETRAIN = "retrain"
DEFAULT_METHODS = ["solo", "fudws", "fudws-paper", "finetune"]


def sweep(name: str, changes: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """A variant's rows: one for each combination of the values that it gives as lists."""
    lists = {key: values for key, values in changes.items() if isinstance(values, list)}
    changes = {"method": name, **changes}
    return {
        "-".join([name, *map(str, values)]): changes | dict(zip(lists, values, strict=True))
        for values in product(*lists.values())
    }


class Study(Options):
    data: str = setting(..., "Each sub-folder or .npz file of it is a domain.")
    forget: list[str] = setting(..., "The leavers of the request.", min_length=1)
    then: list[str] = setting([], "The leavers of a second request.")
    methods: list[str] = setting(DEFAULT_METHODS, "Methods, variants and module:object names.")
    variants: dict[str, dict[str, Any]] = setting({}, "Name -> `method`, and settings to change.")
    seeds: int = setting(3, "How many seeds, counting up from the `seed` setting.", ge=1, le=1000)
    domains: list[str] = setting([], "Only these domains take part. Default: all.")
    max_images: int = setting(0, "At most this many images of each domain; 0 is all.", ge=0)
    triggers: list[Trigger] = setting(["patch", "blend"], "The backdoors that leavers plant.")
    poison_share: float = setting(
        0.2, "Share of a leaver's training images that carry each trigger.", gt=0, lt=1
    )
    target: str = setting("", "The class that the backdoors give. Default: the first.")
    skip: list[Extra] = setting([], "Extras to leave out.")
    durability_rounds: int = setting(10, "Ordinary rounds of the durability test.", ge=1)
    accept_unverified: bool = setting(True, "`fudws` skips its test, and is kept.")
    settings: Settings = setting(Settings(), "The federation's settings.")

    @property
    def requests(self) -> list[list[str]]:
        return [names for names in (self.forget, self.then) if names]

    @property
    def leavers(self) -> list[str]:
        return [*self.forget, *self.then]

    @property
    def rows(self) -> list[str]:
        """Retrain always runs, and first."""
        rows = (row for name in self.methods for row in sweep(name, self.variants.get(name, {})))
        return list(dict.fromkeys([RETRAIN, *rows]))

    @property
    def seed_values(self) -> range:
        return range(self.settings.seed, self.settings.seed + self.seeds)

    def wants(self, extra: Extra) -> bool:
        return extra not in self.skip

    def resolve(self, row: str) -> tuple[str, Settings]:
        """The method behind a row of the table, and its settings."""
        swept = {key: v for variant in self.variants.items() for key, v in sweep(*variant).items()}
        changes = dict(swept.get(row, {}))
        method = changes.pop("method", row)
        if not isinstance(method, str) or (method not in BUILT_IN and ":" not in method):
            known = [*BUILT_IN, *self.variants] if method == row else BUILT_IN
            raise FudwsError(f"There is no method '{method}'. {suggest(str(method), known)}")
        if fixed := set(map(kebab, changes)) & set(map(kebab, FIXED_AT_INIT)):
            raise FudwsError(
                f"Variant '{row}' cannot change {', '.join(sorted(fixed))}: every method starts "
                "from the same trained model. Run a separate comparison."
            )
        return method, self.settings.changed(changes, f"variant '{row}'")

    def check(self) -> None:
        """Everything that can be told without reading the data."""
        if RETRAIN in self.variants:
            raise FudwsError(f"'{RETRAIN}' is the reference. Give the variant another name.")
        if self.settings.task != "classification":
            raise FudwsError("A comparison needs one class an image. Leave out the setting task.")
        if self.settings.frozen_backbone:
            raise FudwsError(
                "With a frozen backbone every erasure fits the last layer again, so there are no "
                "methods to compare. Leave out frozen-backbone."
            )
        if self.settings.trainers:
            raise FudwsError(
                "A comparison plants backdoors while it trains its own model, so it cannot adopt "
                'one. Set trained-by = "none", or leave out the weights.'
            )
        for name, changes in self.variants.items():
            if [] in changes.values():
                raise FudwsError(f"Variant '{name}' sweeps an empty list. Give it some values.")
        for row in self.rows:
            self.resolve(row)
        if len(set(self.triggers)) < len(self.triggers):
            raise FudwsError("A trigger is named twice. Name each once.")
        if self.poison_share * len(self.triggers) > 0.9:
            raise FudwsError("The triggers would leave too few clean images. Lower poison-share.")
        self.settings.changed({"seed": self.seed_values[-1]}, "the last seed")
