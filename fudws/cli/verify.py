"""`fudws verify`: the leaver's own test of an export."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Exit, Option

from fudws.cli.arguments import Json, SiloFolder, TrustCode, silo_was_typed
from fudws.cli.terminal import say, show_table
from fudws_core.errors import FudwsError

if TYPE_CHECKING:
    from client_app.verification import Verification
    from fudws_core.audit.leaver import Figure
    from fudws_core.policy import SiloHome

# 1 is an error and 2 is wrong usage.
EXIT_STATUS = {"passed": 0, "failed": 3, "unverified": 4}
ON_RECORD = {
    "exact": "never helped to train this model",
    "passed": "was erased from it, not exactly; the coordinator's test passed",
    "unverified": "was erased from it, but nothing shows that this worked",
    "pending": "is still in it",
}
STYLES = {"passed": "bold green", "unverified": "bold yellow", "failed": "bold red"}


def verify(
    context: Context,
    model: Annotated[Path, Argument(help="An export of the model from after you left.")],
    silo: SiloFolder = Path(),
    before: Annotated[
        Path | None,
        Option(metavar="EXPORT", help="The control; by default the last model that the silo got."),
    ] = None,
    data: Annotated[
        Path | None,
        Option(metavar="DIR", help="Your images, if they have moved or the silo's state is gone."),
    ] = None,
    split_is_random: Annotated[
        bool, Option("--split-is-random", help="Your own train/test split was drawn at random.")
    ] = False,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="The signed report, to find MODEL in it.")
    ] = None,
    key: Annotated[
        str | None, Option(metavar="FINGERPRINT", help="Of the key that must have signed it.")
    ] = None,
    json_output: Json = False,
    trust_code: TrustCode = False,
) -> None:
    """Test whether a model still remembers this silo's images. Nothing is sent.

    The exit status is 0 for `passed`, 3 for `failed` and 4 for `unverified`.
    """
    if key and not report:
        raise FudwsError("--key is that of a report. Give the report too, with --report.")
    from fudws_core.policy import SiloHome

    home = home_with_a_record(silo) if data and not silo_was_typed(context) else SiloHome(silo)
    from client_app.verification import exported, verify_at_silo, verify_on_folder

    subject, control = exported(model, trust_code), exported(before, trust_code) if before else None
    from fudws.report.lookup import look_up

    on_record = look_up(report, key, subject, home) if report else None
    if home:
        result = verify_at_silo(home, subject, control, data, split_is_random)
    elif data:
        result = verify_on_folder(data, subject, control, split_is_random)
    result = result.model_copy(update={"report": on_record})
    if on_record and on_record.own_standing == "pending":
        reason = (
            "The coordinator's own report says that this model learned from your images, and that "
            "they were not erased from it. Ask for an export from after your erasure."
        )
        result = result.model_copy(update={"verdict": "failed", "reason": reason})
    if on_record and not key:
        unchecked = f"Whose key signed the report was not checked: {on_record.key_fingerprint}."
        result.assumptions.append(f"{unchecked} Give the coordinator's with --key.")
    if json_output:
        print(result.model_dump_json(indent=2))
    else:
        show_verification(result, subject.blueprint.measure)
    raise Exit(EXIT_STATUS[result.verdict])


def home_with_a_record(folder: Path) -> "SiloHome | None":
    """A silo whose state is gone must not keep its images from being tested."""
    from client_app.trained import ever_trained_ids
    from fudws_core.policy import SiloHome

    if not (folder / "silo.toml").is_file():
        return None
    home = SiloHome(folder)
    return home if len(ever_trained_ids(home)) else None


def with_interval(figure: "Figure | None", form: str) -> str:
    if figure is None:
        return "needs 100 held-out images"
    return f"{figure.value:{form}} ({figure.low:{form}} to {figure.high:{form}})"


def show_verification(result: "Verification", measure: str) -> None:
    from fudws_core.images.problems import printable

    for name, side in (("Trained on", result.trained_on), ("Held out", result.held_out)):
        say(f"{name}: {side.images:,} images of {side.patients:,} patients.")
    named = (("Control", result.control), ("Model", result.model))
    models = {name: found for name, found in named if found}
    for name, found in models.items():
        say(f"{name}: {found.file} (SHA-256 {found.sha256[:12]})")
    if models:
        show_table(
            "Can it tell your training images from your held-out ones?",
            ["", "AUC (chance: 0.5)", "True positives at 1% false (chance: 1%)", measure],
            (
                [
                    name,
                    with_interval(found.auc, ".3f"),
                    with_interval(found.true_positives_at_1_percent, ".1%"),
                    f"{found.held_out_accuracy:.1%}",
                ]
                for name, found in models.items()
            ),
        )
        say("90% intervals, by patient. An image without a patient id counts as a patient.", "dim")
    if result.report:
        say(f"The signed report knows these weights as model {result.report.model[:12]}.")
        for label, standing in result.report.requests.items():
            say(f"  By the coordinator's word, {printable(label)} {ON_RECORD[standing]}.")
    for assumption in result.assumptions:
        say(assumption, "yellow")
    say(f"Verdict: {result.verdict}.", STYLES[result.verdict])
    say(result.reason)
