"""Run the FU-DWS paper's experiments, and write their tables. Run it again to resume."""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

import tomli_w
from experiments import SIZES, Experiment
from page import details, overview

from fudws.compare.results import Results
from fudws_core.files import write_atomically
from fudws_core.settings import read_toml

HERE = Path(__file__).parent
FUDWS = Path(sys.executable).with_name("fudws")


def settings_of(size: str, experiment: Experiment) -> dict:
    variants = read_toml(HERE / "variants.toml")["variants"]
    used = {name: variants[name] for name in experiment.methods if name in variants}
    settings = read_toml(HERE / f"{size}.toml") | experiment.settings | {"variants": used}
    settings["compare"] |= {"forget": [experiment.leaver], "methods": experiment.methods}
    settings["compare"] |= experiment.compare
    return settings


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to `fudws compare`.", allow_abbrev=False
    )
    parser.add_argument("size", choices=SIZES)
    parser.add_argument("--data", type=Path, required=True, help="holds the three data sets")
    parser.add_argument("--only", action="append", metavar="NAME", help="run only this experiment")
    parser.add_argument("--out", type=Path, default=Path("fudws-compare/paper"))
    parser.add_argument("--page", type=Path, help="default: benchmarks/paper/tables/SIZE.md")
    options, more = parser.parse_known_args()
    size, experiments, out = options.size, SIZES[options.size], options.out / options.size
    if unknown := set(options.only or []) - experiments.keys():
        parser.error(f"no experiment {', '.join(unknown)}; choose from {', '.join(experiments)}")
    page = options.page or HERE / "tables" / f"{size}.md"
    failed = []
    for name in options.only or experiments:
        experiment, settings = experiments[name], out / f"{name}.toml"
        write_atomically(settings, tomli_w.dumps(settings_of(size, experiment)).encode())
        print(f"Experiment {name}", flush=True)
        arguments = ["--data", options.data / experiment.data, "--out", out / experiment.data]
        command = [FUDWS, "compare", *arguments, "--settings", settings, *more, "--json"]
        done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
        failed += [name] if done.returncode else []
        # A method that fails leaves the others' results.
        if done.stdout:
            shown = ["python", "benchmarks/paper/run.py", size, "--data", "DATA", "--only", name]
            write_atomically(out / f"{name}.command", shlex.join([*shown, *more]).encode())
            write_atomically(out / f"{name}.json", done.stdout)
            write_page(size, out, page)
    if failed:
        sys.exit(f"Not everything ran in: {', '.join(failed)}. The messages above say why.")


def write_page(size: str, out: Path, page: Path) -> None:
    files = {name: out / f"{name}.json" for name in SIZES[size] if (out / f"{name}.json").exists()}
    finished = {name: Results.model_validate_json(f.read_bytes()) for name, f in files.items()}
    pages = {page: overview(size, SIZES[size], finished, page.stem)}
    for name, results in finished.items():
        command = files[name].with_suffix(".command").read_text()
        pages[page.with_stem(f"{page.stem}-{name}")] = details(
            name, SIZES[size][name], results, command
        )
    for file, blocks in pages.items():
        file.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
    print(f"Wrote {page}.")


if __name__ == "__main__":
    main()
