"""Output. Markup is off, so that names stay text."""

import logging
import sys
from collections.abc import Iterable

from rich.console import Console
from rich.table import Table

console = Console(markup=False, highlight=False, emoji=False)
messages = Console(markup=False, highlight=False, emoji=False, stderr=True)


def say(text: str, style: str | None = None) -> None:
    console.print(text, style=style, soft_wrap=True)


def show_log() -> None:
    """For the commands that run until they are stopped."""
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%F %T"))
    log = logging.getLogger("fudws")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False


def show_table(title: str, headings: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    table = Table(title=title, title_justify="left")
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    console.print(table)
