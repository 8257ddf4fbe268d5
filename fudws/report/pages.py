"""Self-contained HTML pages: templates that escape everything, and plots as inline SVG."""

import io
import warnings
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import jinja2
import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Told apart with any kind of colour vision.
GREY, BLUE, ORANGE, GREEN = "#8a929c", "#0b5cad", "#d55e00", "#1b7f4d"
LONGEST_LABEL = 28
PLOT_STYLE: dict[Any, Any] = {
    # Names stay text: not outlines, and not formulas when they hold a $.
    "svg.fonttype": "none",
    "text.parse_math": False,
    "svg.hashsalt": "fudws",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={[BLUE, ORANGE, GREEN, GREY]})",
    "legend.frameon": False,
}


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def shortened(name: str) -> str:
    """For the axis of a plot."""
    return name[:LONGEST_LABEL] + "…" * (len(name) > LONGEST_LABEL)


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def size(count: float) -> str:
    for unit, length in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= length:
            return f"{count / length:,.1f} {unit}"
    return f"{count:.0f} bytes"


def environment_for(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader(name) for name in (package, "fudws.report")]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, moment=moment, size=size)
    return environment


def render(package: str, template: str, **values: object) -> str:
    """`template` is a file in the package's templates/ that extends page.html."""
    return environment_for(package).get_template(template).render(values)


def plot(draw: Callable[[Axes], object], height: float) -> Markup:
    """What `draw` puts on fresh axes, ready for a template. Sizes are in inches."""
    text = io.StringIO()
    with matplotlib.rc_context(PLOT_STYLE), warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure((7, height), layout="constrained")
        draw(figure.subplots())
        blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", metadata=blank)
    svg = text.getvalue()
    return Markup(svg[svg.index("<svg") :])
