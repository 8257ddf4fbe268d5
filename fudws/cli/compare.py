"""`fudws compare`."""

from pathlib import Path
from typing import Annotated

from rich.text import Text
from typer import Option

from fudws.cli.arguments import Json
from fudws.cli.terminal import messages, say, show_table
from fudws_core.errors import FudwsError

DEFAULT_OUT = Path("fudws-compare")


def compare(
    data: Annotated[Path, Option(help="Each sub-folder or .npz file of it is a domain.")],
    forget: Annotated[list[str] | None, Option(help="The leaver, or several: A,B.")] = None,
    then: Annotated[list[str] | None, Option(help="The leavers of a second request.")] = None,
    methods: Annotated[
        str | None, Option(help="A,B: methods, variants, module:object, or all. Retrain is added.")
    ] = None,
    rounds: Annotated[int | None, Option(help="Of the original's training.")] = None,
    seeds: Annotated[int | None, Option(help="How many. Default: 3.")] = None,
    first_seed: int | None = None,
    model: Annotated[str | None, Option(help="As for `fudws init`.")] = None,
    pretrained: Annotated[bool, Option("--pretrained", help="Start from public weights.")] = False,
    image_size: int | None = None,
    silos_per_domain: int | None = None,
    domains: Annotated[str | None, Option(help="Only these take part: A,B,C.")] = None,
    max_images: Annotated[int | None, Option(help="Of each domain.")] = None,
    triggers: Annotated[
        str | None, Option(help="Of patch, blend, pixels, stripes, or none. Default: patch,blend.")
    ] = None,
    skip: Annotated[
        str | None,
        Option(
            help="Of durability, shortened, probe-test, relearning, last-rounds, diagnostics, "
            "or all."
        ),
    ] = None,
    accept_unverified: Annotated[
        bool | None, Option(help="Let `fudws` operate where it cannot test. Default: yes.")
    ] = None,
    settings_file: Annotated[
        Path | None, Option("--settings", help="TOML: settings, [compare] and [variants.NAME].")
    ] = None,
    out: Annotated[Path, Option(help="Results, and the work to resume from.")] = DEFAULT_OUT,
    as_json: Json = False,
) -> None:
    """Train, plant backdoors, and measure unlearning methods side by side."""
    from fudws.compare.options import read_study
    from fudws.compare.output.files import write_files
    from fudws.compare.output.tables import conditions, main_tables
    from fudws.compare.running import run_comparison

    lists = {"forget": forget, "then": then, "methods": methods, "domains": domains}
    study = read_study(
        settings_file,
        lists=lists | {"triggers": triggers, "skip": skip},
        values={
            "data": str(data.resolve()),
            "seeds": seeds,
            "max_images": max_images,
            "accept_unverified": accept_unverified,
        },
        settings={
            "rounds": rounds,
            "seed": first_seed,
            "model": model,
            "pretrained": pretrained or None,
            "image_size": image_size,
            "silos_per_domain": silos_per_domain,
        },
    )
    with messages.status("Starting Flower...") as status:

        def tell(line: str) -> None:
            """A piece of work gets a line. Its rounds only flash by."""
            status.update(Text(line.replace("\t", ": ")))
            if "\t" not in line:
                messages.print(line, soft_wrap=True)

        results = run_comparison(study, out, tell)
    files = write_files(results, out)
    if as_json:
        print(results.model_dump_json(indent=2))
    else:
        say(conditions(results))
        for table in main_tables(results):
            say("")
            show_table(table.title, table.headings, table.rows)
            for note in table.notes:
                say(note, "dim")
    messages.print(f"Wrote {', '.join(map(str, files))}.", soft_wrap=True)
    if results.failed:
        reasons = "".join(f"\n'{row}' failed. {why}" for row, why in results.failed.items())
        raise FudwsError(f"The other results are complete; {out / 'flower.log'} has more.{reasons}")
