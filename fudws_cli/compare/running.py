"""A study as one Flower run, with its progress on screen."""

from pathlib import Path

from rich.text import Text

from fudws_cli.bundle import bundle
from fudws_cli.superlink import simulation
from fudws_cli.terminal import messages
from fudws_core.errors import FudwsError
from fudws_core.files import delete, write_atomically
from fudws_core.methods.table import find_method
from fudws_core.study.results import PROGRESS_FILE, RESULTS_FILE, STUDY_FILE, Results
from fudws_core.study.spec import Study
from server_app.compare.cast import read_cast
from server_app.workspace import hold


def check_folder(out: Path, study: Study) -> None:
    if out.resolve().is_relative_to(study.data):
        raise FudwsError(f"The results cannot be inside {study.data}. Choose another --out.")
    ours = (out / "command.lock").exists() or (out / STUDY_FILE).exists()
    if out.exists() and not ours and (not out.is_dir() or any(out.iterdir())):
        raise FudwsError(f"{out} exists and is not a comparison. Choose another --out.")


def check_methods(study: Study) -> None:
    """Importing a method imports torch, so only those that could be at fault are imported."""
    for row in study.rows:
        method = study.resolve(row)[0]
        if (":" in method or study.then) and find_method(method).needs_history and study.then:
            raise FudwsError(
                f"'{row}' needs the history that the first erasure deletes. Leave it or --then out."
            )


def run_comparison(study: Study, out: Path) -> Results:
    cast, _ = read_cast(study)
    check_methods(study)
    check_folder(out, study)
    out.mkdir(parents=True, exist_ok=True, mode=0o700)
    with hold(out / "command.lock", patience=0.5):
        # Results of other settings must not pass for these.
        for path in out.glob("results.*"):
            delete(path)
        write_atomically(out / STUDY_FILE, study.model_dump_json(indent=2).encode())
        write_atomically(out / PROGRESS_FILE, b"")
        silos = len(cast.remaining_silos) + len(cast.leaver_silos)
        with (
            (out / PROGRESS_FILE).open(encoding="utf-8", errors="replace") as progress,
            messages.status("Starting Flower...") as status,
            simulation(silos, out / "flower.log") as link,
        ):

            def update() -> None:
                """A piece of work gets a line. Its rounds, which follow a tab, only flash by."""
                for line in progress.read().splitlines():
                    status.update(Text(line.replace("\t", ": ")))
                    if "\t" not in line:
                        messages.print(line, soft_wrap=True)

            config = {"operation": "compare", "out": str(out.resolve())}
            link.follow(link.start(bundle(), config), update)
        return Results.model_validate_json((out / RESULTS_FILE).read_bytes())
