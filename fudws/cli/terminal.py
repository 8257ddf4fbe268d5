"""Output. Markup is off, so that names stay text."""

import sys
from collections.abc import Iterable

from rich.console import Console
from rich.table import Table

from fudws.runtime.logs import log_with_times

console = Console(markup=False, highlight=False, emoji=False)
messages = Console(markup=False, highlight=False, emoji=False, stderr=True)


def say(text: str, style: str | None = None) -> None:
    console.print(text, style=style, soft_wrap=True)


def show_log() -> None:
    """For the commands that run until they are stopped."""
    for logger in ("fudws", "flwr", "uvicorn"):
        log_with_times(logger, sys.stdout)


def show_table(title: str, headings: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    table = Table(title=title, title_justify="left")
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    console.print(table)
