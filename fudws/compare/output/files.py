"""Results as CSV and as a page."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from fudws.compare.measures.limits import Spread
from fudws.compare.output.paper_tables import columns, differences_table, recovery_table, views_of
from fudws.compare.output.plots import diagnostic_plots, result_plots
from fudws.compare.output.tables import conditions, main_tables
from fudws.compare.results import RESULTS_FILE, Results, Row
from fudws.report.pages import render
from fudws.report.spreadsheets import as_csv
from fudws_core.files import write_atomically

CSV_COLUMNS = ["method", "measure", "value", "sd", "difference", "low", "high", "state"]


def csv_records(row: Row) -> Iterator[Sequence[object]]:
    for key, found in row.measures.items():
        yield [key, found.value, found.sd, found.difference, *found.interval, found.state]
    others = {key: found for key, found in row.cost if isinstance(found, Spread)}
    if row.paper:
        others |= {f"paper:{key}": found for key, found in columns(row.paper).items()}
        yield ["paper:Overall", row.paper.overall]
    yield from ([key, found.value, found.sd] for key, found in others.items())
    yield ["clean", row.clean]


def csv_rows(results: Results) -> Iterator[Sequence[object]]:
    yield CSV_COLUMNS
    for name, row in (("(original)", results.original), *results.methods.items()):
        for record in csv_records(row):
            yield [name, *record, *[None] * (len(CSV_COLUMNS) - 1 - len(record))]


def as_page(results: Results) -> str:
    views = views_of(results)
    paper_tables = [differences_table(views) if views else None, recovery_table(results)]
    return render(
        "fudws.compare.output",
        "compare.html",
        results=results,
        conditions=conditions(results),
        tables=main_tables(results),
        plots=list(result_plots(results)),
        paper_tables=list(filter(None, paper_tables)),
        diagnostics=list(diagnostic_plots(results)),
    )


def write_files(results: Results, out: Path) -> list[Path]:
    files = {
        out / "results.csv": as_csv(csv_rows(results)),
        out / "results.html": as_page(results).encode(),
    }
    for path, content in files.items():
        write_atomically(path, content)
    return [out / RESULTS_FILE, *files]
