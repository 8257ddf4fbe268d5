"""`fudws evaluate` and `fudws curves`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import fudws
from fudws.cli.arguments import Json, WorkspaceFolder
from fudws.cli.terminal import say, show_table

if TYPE_CHECKING:
    from server_app.workspace.performance import Metric, SitePerformance


def evaluate(
    folder: WorkspaceFolder,
    out: Annotated[Path | None, Option(help="A folder. Default: WORKSPACE/evaluation.")] = None,
    json_output: Json = False,
) -> None:
    """Measure the model by site and by class: sensitivity, AUROC and more, or Dice and HD95."""
    from fudws.cli.progress import showing_progress
    from server_app.workspace.evaluations import PAGE, PAGE_FOLDER

    with showing_progress(folder, with_results=not json_output) as show:
        performance = fudws.evaluate(folder, out, on_event=show)
    if json_output:
        print(performance.model_dump_json(indent=2))
        return
    if isinstance(performance, fudws.SegmentationPerformance):
        show_masks(performance)
    elif isinstance(performance, fudws.MultilabelPerformance):
        show_labels(performance)
    else:
        show_classes(performance)
    for warning in performance.warnings:
        say(warning, "bold yellow")
    if performance.adopted:
        say("The model was adopted, so it may have been trained on these images.", "yellow")
    if performance.missing:
        say(f"No figures from {', '.join(performance.missing)}.", "yellow")
    page = (out or folder / PAGE_FOLDER) / PAGE
    say(f"Each site in full: {page}")


def show_classes(performance: "fudws.Performance") -> None:
    sites = [*performance.sites.items(), ("All sites", performance.all_sites)]
    show_table(
        "By site, in %, with 95% intervals",
        ["Site", "Images", "Accuracy", "Balanced", "AUROC", "Calibration\nerror"],
        (site_row(name, site) for name, site in sites),
    )
    show_each_class(performance)


def show_labels(performance: "fudws.MultilabelPerformance") -> None:
    sites = [*performance.sites.items(), ("All sites", performance.all_sites)]
    rows = ([name, f"{site.images:,}", cell(site.auroc)] for name, site in sites)
    show_table("By site, in %, with 95% intervals", ["Site", "Images", "Mean AUROC"], rows)
    show_each_class(performance)


def show_each_class(performance: "fudws.Performance | fudws.MultilabelPerformance") -> None:
    show_table(
        "All sites, by class",
        ["Class", "Images", "Sensitivity", "Specificity", "AUROC"],
        (
            [name, f"{own.images:,}", *map(cell, (own.sensitivity, own.specificity, own.auroc))]
            for name, own in performance.all_sites.classes.items()
        ),
    )


def show_masks(performance: "fudws.SegmentationPerformance") -> None:
    sites = [*performance.sites.items(), ("All sites", performance.all_sites)]
    show_table(
        "By site and class, with 95% intervals",
        ["Site", "Class", "Images", "Dice, %", "HD95, pixels", "Missed", "Invented"],
        (
            [silo, name, f"{own.images:,}", cell(own.dice), cell(own.hd95, times=1)]
            + [f"{own.missed:,}", f"{own.invented:,}"]
            for silo, site in sites
            for name, own in site.classes.items()
        ),
    )
    say(f"Pixels are those of the model's square, {performance.image_size} on a side.", "dim")


def cell(metric: "Metric | None", times: int = 100) -> str:
    if metric is None:
        return "-"
    return f"{times * metric.value:.1f} ({times * metric.low:.0f}-{times * metric.high:.0f})"


def site_row(name: str, site: "SitePerformance") -> list[str]:
    metrics = site.accuracy, site.balanced_accuracy, site.auroc, site.calibration_error
    return [name, f"{site.images:,}", *(cell(metric).replace(" ", "\n") for metric in metrics)]


def curves(
    folder: WorkspaceFolder,
    out: Annotated[Path | None, Option(help="A folder. Default: WORKSPACE/curves.")] = None,
    tensorboard: Annotated[
        bool, Option("--tensorboard", help="Write logs for TensorBoard too.")
    ] = False,
) -> None:
    """Write each silo's loss and accuracy, round by round, as CSV."""
    fudws.write_curves(folder, out, tensorboard=tensorboard)
    out = out or folder / "curves"
    say(f"Wrote {out / 'curves.csv'}.")
    if tensorboard:
        say(f"To see the plots: tensorboard --logdir {out}")
