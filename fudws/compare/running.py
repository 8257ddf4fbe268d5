"""A study as one Flower run, with its progress on screen."""

from collections.abc import Callable
from pathlib import Path

from fudws.compare.baselines import REFERENCES
from fudws.compare.bench.roles import read_roles
from fudws.compare.results import PROGRESS_FILE, RESULTS_FILE, STUDY_FILE, Results
from fudws.compare.spec import Study
from fudws.runtime.simulation.running import Simulation, simulate
from fudws_core.errors import FudwsError
from fudws_core.files import delete, write_atomically
from fudws_core.methods.table import find_method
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
        name, settings = study.resolve(row)
        if not (":" in name or study.then or settings.model_extra):
            continue
        method = find_method(REFERENCES.get(name, name))
        if method.settings:
            method.settings.of(settings)
        if method.needs_history and study.then:
            raise FudwsError(
                f"'{row}' needs the history that the first erasure deletes. Leave it or --then out."
            )


def run_comparison(
    study: Study, out: Path, tell: Callable[[str], object] = lambda line: None
) -> Results:
    """`tell` gets a line for each piece of work, and for each of its rounds, after a tab."""
    cast, _ = read_roles(study)
    check_methods(study)
    check_folder(out, study)
    out.mkdir(parents=True, exist_ok=True, mode=0o700)
    with hold(out / "command.lock", patience=0.5):
        # Results of other settings must not pass for these.
        for path in out.glob("results.*"):
            delete(path)
        write_atomically(out / STUDY_FILE, study.model_dump_json(indent=2).encode())
        write_atomically(out / PROGRESS_FILE, b"")
        simulation = Simulation(
            server_app="fudws.compare.app:app",
            run_config={"out": str(out.resolve())},
            silos=len(cast.remaining_silos) + len(cast.leaver_silos),
            model=study.settings.model,
        )
        with (out / PROGRESS_FILE).open(encoding="utf-8", errors="replace") as progress:

            def update() -> None:
                for line in progress.read().splitlines():
                    tell(line)

            simulate(simulation, out / "flower.log", update)
        return Results.model_validate_json((out / RESULTS_FILE).read_bytes())
