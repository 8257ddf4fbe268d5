"""The page's plots."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from markupsafe import Markup
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from fudws.compare.measures.limits import LIMITS
from fudws.compare.output.tables import MEASURES, title_of
from fudws.compare.results import Results
from fudws.compare.spec import RETRAIN
from fudws.report.pages import GREY, plot

MARKERS = "osD^vPX"
# More would not be legible.
MOST_LAYERS, MOST_CHANNELS = 4, 64


@dataclass(frozen=True)
class Plot:
    caption: str
    svg: Markup


def style(index: int) -> dict:
    return {"color": colormaps["tab10"](index % 10), "marker": MARKERS[index % len(MARKERS)]}


def legend(axes: Axes) -> None:
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)


def against_cost(axes: Axes, label: str) -> None:
    axes.set(xscale="log", xlabel="Silo seconds", ylabel=label)
    # The usual labels of a log scale are formulas, which these pages show as text.
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    legend(axes)


def draw_recovery(results: Results, axes: Axes) -> None:
    for index, (name, row) in enumerate(results.methods.items()):
        for seed, curve in enumerate(row.curves):
            seconds, accuracies = [p.seconds for p in curve], [100 * p.accuracy for p in curve]
            if seed:
                axes.plot(seconds, accuracies, color=style(index)["color"], alpha=0.25, lw=0.8)
            elif curve:
                axes.plot(seconds, accuracies, label=name, markersize=3, **style(index))
    against_cost(axes, "Retained accuracy %")


def draw_forgetting(results: Results, key: str, axes: Axes) -> None:
    kind = key.partition(":")[0]
    factor = MEASURES[kind][1]
    for index, (name, row) in enumerate(results.methods.items()):
        if (seconds := row.cost.seconds.value) and (found := row.measures.get(key)):
            axes.vlines(seconds, *np.multiply(found.interval, factor), color=style(index)["color"])
            axes.plot(seconds, factor * found.difference, ls="", label=name, **style(index))
    original = factor * results.original.measures[key].difference
    axes.axhline(original, color=GREY, ls="--", label="(original)")
    for bound in filter(np.isfinite, LIMITS[kind]):
        axes.axhline(factor * bound, color="black", ls=":", lw=0.8)
    against_cost(axes, "Difference from Retrain")


def draw_saliency(rows: Mapping[str, Sequence[float]], axes: Axes) -> None:
    values = np.array(list(rows.values()))
    scores = ((values - values.mean()) / (values.std() or 1))[:, :MOST_CHANNELS]
    mesh = axes.pcolormesh(scores, cmap="RdBu_r", vmin=-3, vmax=3)
    bar = axes.figure.colorbar(mesh, label="z-score")
    # A page may hold no bitmap.
    bar.solids.set_rasterized(False)  # type: ignore[union-attr]
    axes.set_yticks(np.arange(len(rows)) + 0.5, list(rows))
    axes.set_xlabel("Channel")
    axes.invert_yaxis()


def draw_cka(by_silo: Mapping[str, Mapping[str, float]], axes: Axes) -> None:
    for index, (silo, layers) in enumerate(by_silo.items()):
        axes.plot(range(1, len(layers) + 1), list(layers.values()), label=silo, **style(index))
    axes.set(xlabel="Layer", ylabel="CKA")
    axes.locator_params("x", integer=True)
    legend(axes)


def result_plots(results: Results) -> Iterator[Plot]:
    height = max(3, 0.2 * len(results.methods) + 0.6)
    yield Plot(
        "Recovery. Faint lines are the later seeds.",
        plot(partial(draw_recovery, results), height=height),
    )
    for key in results.methods[RETRAIN].measures:
        if key.startswith(("membership", "backdoor")) and key in results.original.measures:
            yield Plot(
                f"{title_of(key)} against cost, with 95% intervals. The dotted line is the limit. "
                "Methods that use no silo are left out.",
                plot(partial(draw_forgetting, results, key), height=height),
            )


def diagnostic_plots(results: Results) -> Iterator[Plot]:
    if (found := results.diagnostics) is None:
        return
    layers = list(next(iter(found.saliency.values()), {}).get("global", {}))
    spaced = np.linspace(0, len(layers) - 1, min(len(layers), MOST_LAYERS)).round().astype(int)
    for layer in (layers[place] for place in spaced):
        rows = {
            f"{silo}, {role}": by_layer[layer]
            for silo, roles in found.saliency.items()
            for role, by_layer in roles.items()
        }
        yield Plot(
            f"Saliency of the first channels of layer {layer} on each silo's images, under the "
            "original (global) and the silo's own last model (local).",
            plot(partial(draw_saliency, rows), height=0.8 + 0.2 * len(rows)),
        )
    for role, other in (("retrain", "Retrain's"), ("local", "the silo's own last model's")):
        by_silo = {silo: roles[role] for silo, roles in found.cka.items()}
        yield Plot(
            f"How alike the original's layers are to {other}, on each silo's images.",
            plot(partial(draw_cka, by_silo), height=2.4),
        )
