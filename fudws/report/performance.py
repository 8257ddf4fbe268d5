"""The page of `fudws evaluate`."""

from collections.abc import Mapping
from functools import partial

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from fudws.report.pages import BLUE, GREY, ORANGE, plot, render, shortened
from server_app.workspace.any_performance import AnyPerformance
from server_app.workspace.mask_performance import SegmentationPerformance
from server_app.workspace.performance import Metric, Performance, SitePerformance

# Rows of a plot's label, and a figure for each colour.
Rows = Mapping[str, tuple[Metric | None, Metric | None]]


def draw_intervals(rows: Rows, legend: tuple[str, str], axes: Axes) -> None:
    for side, (colour, marker) in enumerate(((BLUE, "o"), (ORANGE, "s"))):
        found = {at + 0.3 * side - 0.15: pair[side] for at, pair in enumerate(rows.values())}
        known = {place: metric for place, metric in found.items() if metric}
        lows, values, highs = (
            [getattr(metric, end) for metric in known.values()] for end in ("low", "value", "high")
        )
        axes.hlines(list(known), lows, highs, color=colour)
        axes.plot(values, list(known), marker, color=colour, label=legend[side], clip_on=False)
    axes.set_yticks(range(len(rows)), [shortened(name) for name in rows])
    axes.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="x", alpha=0.3)
    axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1))


def draw_calibration(site: SitePerformance, axes: Axes) -> None:
    points = site.calibration
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=1)
    axes.scatter(
        [point.confidence for point in points],
        [point.accuracy for point in points],
        [12 + 400 * point.images / site.images for point in points],
        color=BLUE,
        alpha=0.7,
        clip_on=False,
    )
    axes.set(xlim=(0, 1), ylim=(0, 1), aspect=1, xlabel="Confidence", ylabel="Right answers")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))


def interval_plot(rows: Rows, *legend: str) -> str:
    return plot(partial(draw_intervals, rows, (legend[0], legend[1])), 0.6 + 0.36 * len(rows))


def as_page(performance: AnyPerformance) -> bytes:
    if not isinstance(performance, Performance):
        template = "masks" if isinstance(performance, SegmentationPerformance) else "labels"
        page = render("fudws.report", f"{template}.html", performance=performance)
        return page.encode(errors="replace")
    sites = {name: (s.accuracy, s.balanced_accuracy) for name, s in performance.sites.items()}
    pooled = performance.all_sites
    classes = {name: (own.sensitivity, own.specificity) for name, own in pooled.classes.items()}
    page = render(
        "fudws.report",
        "evaluation.html",
        performance=performance,
        sites_plot=interval_plot(sites, "Accuracy", "Balanced"),
        classes_plot=interval_plot(classes, "Sensitivity", "Specificity"),
        calibration_plot=lambda site: plot(partial(draw_calibration, site), 2.8),
    )
    return page.encode(errors="replace")
