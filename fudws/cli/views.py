"""The state of a workspace, and the result of an erasure, for a person to read."""

from pathlib import Path
from statistics import mean

from fudws.cli.terminal import say, show_table
from fudws_core.audit.verdict import MEANINGS, interval
from fudws_core.errors import count_of
from fudws_core.protocol import Scores
from server_app.workspace import Workspace, events
from server_app.workspace.status import Status, read_status
from server_app.workspace.summary import by_domain


def percentages(scores: Scores | None) -> list[str]:
    return [f"{scores.accuracy:.1%}", f"{scores.balanced_accuracy:.1%}"] if scores else ["-", "-"]


def show_accuracy(status: Status) -> None:
    domains, measure = status.accuracy, status.measure
    rows = [[name, str(scores.images), *percentages(scores)] for name, scores in domains.items()]
    show_table("Held-out images", ["Domain", "Images", measure, "Balanced"], rows)
    worst = min(domains, key=lambda name: domains[name].accuracy)
    average = mean(scores.accuracy for scores in domains.values())
    say(f"Mean of the domains: {average:.1%}. Worst: {worst}, {domains[worst].accuracy:.1%}.")


def removed_images(counts: dict[str, int]) -> str:
    return " and ".join(
        f"{count_of(n, 'image')} that {silo} no longer holds" for silo, n in counts.items()
    )


def show_status(status: Status) -> None:
    say(f"Model {status.model[:12]}, after {status.rounds} rounds.", "bold")
    say(f"Contributors: {', '.join(status.contributors) or 'none yet'}")
    if status.accuracy:
        show_accuracy(status)
    for record in status.forgotten:
        say(f"Erased: {record.name} (method {record.method}, verdict {record.verdict})")
    for verdict in sorted({record.verdict for record in status.forgotten}):
        say(f"`{verdict}`: {MEANINGS[verdict]}", "dim")
    for name in status.pending:
        say(
            f"NOT yet forgotten: {name or 'removed images'}. Unless a command is running, finish "
            "with `fudws forget WORKSPACE`.",
            "bold red",
        )
    show_leftovers(status)
    covered = [
        standby.name
        + (f" ({standby.rounds_behind} rounds behind)" if standby.rounds_behind else "")
        + (" (holds removed images: run `fudws prepare`)" if standby.holds_removed_images else "")
        for standby in status.standbys
    ]
    say(f"Standbys: {', '.join(covered) or 'none'}")


def show_gains(folder: Path) -> None:
    """What the federation gives each silo over its own solo model, on the same held-out images."""
    history, rows = Workspace(folder).history, []
    for silo in history.remaining:
        alone, shared = (
            history.solo_scores.get(silo),
            history.scores[history.current.number].get(silo),
        )
        if alone and shared and alone.images == shared.images:
            gains = (
                shared.accuracy - alone.accuracy,
                shared.balanced_accuracy - alone.balanced_accuracy,
            )
            rows.append([silo, *percentages(alone), *(f"{100 * gain:+.1f}" for gain in gains)])
    if rows:
        headings = ["Silo", "Alone", "balanced", "Points gained", "balanced"]
        show_table("What each silo gains over its solo model", headings, rows)
        say(
            "A solo model has had fewer rounds, so longer training alone could do better.",
            "dim",
        )
    if history.created.blueprint.classifies:
        say(f"By site and class: fudws evaluate {folder}")


def show_leftovers(status: Status) -> None:
    for silo, count in status.vanished_images.items():
        say(
            f"The model still holds {removed_images({silo: count})}, so it cannot be "
            "exported. `fudws forget WORKSPACE` rebuilds it without them.",
            "yellow",
        )
    for silo, count in status.archived_images.items():
        say(
            f"Silo {silo} has archived {count_of(count, 'image')}, which the model still holds.",
            "dim",
        )
    if lacking := status.without_solo_model:
        say(
            f"No solo model is ready at {', '.join(lacking)}, so the next erasure would wait for "
            "that. `fudws prepare WORKSPACE --solo-only` trains them now.",
            "yellow",
        )
    if outstanding := status.outstanding_deletions:
        say(f"Deletion of old models is outstanding at: {', '.join(outstanding)}", "yellow")


def show_erasure(workspace: Workspace, erasure: events.Erased) -> None:
    history = workspace.history
    before = by_domain(history, history.scores[erasure.before])
    after = by_domain(history, history.scores[erasure.model])
    rows = [
        [name, *percentages(before.get(name)), *percentages(after.get(name))]
        for name in sorted({*before, *after})
    ]
    title = f"Held-out {workspace.blueprint.measure.replace('Accuracy', 'accuracy')}"
    show_table(title, ["Domain", "Before", "balanced", "After", "balanced"], rows)
    if any(notice.silos for notice in erasure.notices):
        say("A leaver has no figure after, because it is never sent another model.", "dim")
    if erasure.verdict != "exact" and erasure.looks:
        look = erasure.looks[-1]
        if look.before and look.after:
            low, high = interval(look.after)
            say(
                "How far test images stand out as memorised (AUC; 0.5 is not at all): "
                f"{look.before.auc:.3f} without the cut, {look.after.auc:.3f} with it "
                f"(95% interval {low:.3f} to {high:.3f})."
            )
    model = history.models[erasure.model]
    if absent := sorted(
        history.models[erasure.before].silos.intersection(history.remaining) - model.silos
    ):
        say(
            f"The new model has learned nothing from {', '.join(absent)}, which did not answer. "
            "Once they are back, `fudws forget WORKSPACE --method solo` builds it again with them.",
            "bold yellow",
        )
    if history.adoption:
        file = history.created.fixed["weights"]
        say(f"No erasure reaches {file}, which was adopted. Delete it and its copies.", "yellow")
    if erasure.classes:
        say(f"Classes that remain: {', '.join(workspace.blueprint.classes)}")
    if erasure.removed_images:
        say(f"Removed {removed_images(erasure.removed_images)}.", "bold green")
    names = ", ".join(dict.fromkeys(name for notice in erasure.notices for name in notice.names))
    if not names:
        if not erasure.removed_images:
            say("The model was built again, but no silo reported a removed image.", "bold yellow")
        else:
            say(f"Method {erasure.method}, verdict exact: the model was built without them.")
        return
    say(
        f"Erased {names}: method {erasure.method}, verdict {erasure.verdict}.",
        "bold yellow" if erasure.verdict == "unverified" else "bold green",
    )
    say(MEANINGS[erasure.verdict].replace("the leaver's", f"{names}'s"))


def show_erasures_since(workspace: Workspace, number: int) -> None:
    workspace.refresh()
    for at, erasure in workspace.history.erasures.items():
        if at >= number:
            show_erasure(workspace, erasure)
    if workspace.history.last_erasure >= max(1, number):
        show_leftovers(read_status(workspace))
