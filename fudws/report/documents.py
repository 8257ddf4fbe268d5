"""A report as a signed page and as signed JSON."""

from functools import partial

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from fudws.report.facts import Effect, ErasureFacts, ProbeTest, Report
from fudws.report.pages import BLUE, GREEN, GREY, ORANGE, plot, render, shortened
from fudws.report.signing import HTML_ENDING, JSON_ENDING, sign
from fudws_core.audit.verdict import CHANCE, MARGIN


def draw_tests(tests: list[ProbeTest], axes: Axes) -> None:
    control = "Without the cut" if tests[0].control_recovered else "Old model"
    rows = [(f"{control} (control)", tests[0].control, ORANGE)]
    rows += [(f"Candidate {at}", test.candidate, BLUE) for at, test in enumerate(tests, 1)]
    axes.axvspan(CHANCE - MARGIN, CHANCE + MARGIN, color=GREEN, alpha=0.12, linewidth=0)
    axes.axvline(CHANCE, color=GREY, linewidth=1)
    for place, (_, found, colour) in enumerate(rows):
        if found:
            axes.plot([found.low, found.high], [place, place], color=colour, linewidth=2)
            axes.plot(found.auc, place, "o", color=colour)
    axes.set_yticks(range(len(rows)), [label for label, _, _ in rows])
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"Probe AUC ({CHANCE} is chance)")


def draw_effects(effects: list[Effect], measure: str, axes: Axes) -> None:
    for label, colour, shift, scores in (
        ("Before", GREY, -0.18, [effect.before for effect in effects]),
        ("After", BLUE, 0.18, [effect.after for effect in effects]),
    ):
        bars = {place + shift: score.accuracy for place, score in enumerate(scores) if score}
        axes.barh(list(bars), list(bars.values()), 0.34, color=colour, label=label)
    axes.set_yticks(range(len(effects)), [shortened(effect.silo) for effect in effects])
    axes.set(xlim=(0, 1), ylim=(len(effects) - 0.5, -0.5), xlabel=f"{measure} on held-out images")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def plots_of(erasure: ErasureFacts) -> dict[str, str]:
    plots: dict[str, str] = {}
    if any(test.candidate for test in erasure.tests):
        height = 0.9 + 0.3 * len(erasure.tests)
        plots["tests"] = plot(partial(draw_tests, erasure.tests), height=height)
    if measured := [effect for effect in erasure.effects if effect.before and effect.after]:
        draw = partial(draw_effects, measured, erasure.measure)
        plots["effects"] = plot(draw, height=0.7 + 0.3 * len(measured))
    return plots


def as_html(report: Report, key: Ed25519PrivateKey) -> bytes:
    """The page carries the JSON, so that it can be checked on its own."""
    page = render(
        "fudws.report",
        "report.html",
        report=report,
        erasures={erasure.entry: erasure for erasure in report.erasures},
        plots={erasure.entry: plots_of(erasure) for erasure in report.erasures},
        band=f"{CHANCE} ± {MARGIN}",
        data=report.model_dump(mode="json"),
    )
    return sign(page.encode(errors="replace") + b"\n", HTML_ENDING, key)


def as_json(report: Report, key: Ed25519PrivateKey) -> bytes:
    still_open = report.model_dump_json(indent=2).removesuffix("\n}") + ",\n"
    return sign(still_open.encode(), JSON_ENDING, key)
