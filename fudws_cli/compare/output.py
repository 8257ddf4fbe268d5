"""Results on the terminal and on disk."""

from pathlib import Path

from fudws_cli.compare.tables import main_tables
from fudws_cli.terminal import say, show_table
from fudws_core.study.results import RESULTS_FILE, Results


def show(results: Results) -> None:
    for table in main_tables(results):
        show_table(table.title, table.headings, table.rows)
        for note in table.notes:
            say(note, "dim")


def write_files(results: Results, out: Path) -> list[Path]:
    return [out / RESULTS_FILE]
