"""What secure sums cost, for docs/secure-sums.md: python benchmarks/secure_sums.py DATA SILOS

One deployment, behind links of 100 Mbit/s and 30 ms, runs with and without them in turn.
"""

import argparse
import io
import os
import sys
import tempfile
from contextlib import redirect_stdout
from itertools import pairwise
from pathlib import Path
from statistics import median

from fudws.runtime.flower.offline import QUIET_ENVIRONMENT
from server_app.workspace import events

MODES = ("off", "auto")
DOMAINS, TURNS, ROUNDS = 4, 2, 3


def measure(data: Path, silos: int, root: Path) -> dict[str, dict[str, list[float]]]:
    from erasing.cases import RESNET, Case, write_sites
    from erasing.runs import federation_of

    settings = {**RESNET, "fit_head": False}
    case = Case("office_caltech10", (), settings, 0, None, silos_per_domain=silos // DOMAINS)
    sites, classes = write_sites(case, data, root, 1, case.most_images)
    found: dict[str, dict[str, list[float]]] = {}

    def note(name: str, mode: str, *values: float) -> None:
        found.setdefault(name, {}).setdefault(mode, []).extend(values)

    with federation_of(case, root, sites, classes, seed=1) as bench:
        for mode in MODES * TURNS:
            bench.set("secure-sums", f'"{mode}"')
            bench.timed("train", "--rounds", ROUNDS)
            entries = bench.workspace.ledger.entries
            rounds = [e for e in entries if isinstance(e.event, events.Round)][-ROUNDS:]
            assert all(e.event.secure == (mode != "off") and not e.event.missing for e in rounds)
            note(
                "A round, s",
                mode,
                *((b.time - a.time).total_seconds() for a, b in pairwise(rounds)),
            )
            note(
                "Its upload, MB a silo",
                mode,
                max(p.sent for p in rounds[-1].event.silos.values()) / 1e6,
            )
        if silos > DOMAINS:
            return found
        bench.command("prepare", "--solo-only")
        for number, mode in enumerate(MODES * TURNS):
            bench.set("secure-sums", f'"{mode}"')
            # An exact route does the same whoever leaves, so a silo that never connects will do.
            bench.join(f"absent-{number}", root / "no-images", connect=False)
            erasure = bench.timed("forget", f"absent-{number}", "--keep-classes", "--yes")
            note("The default erasure, s", mode, erasure.seconds)
            note("Its traffic, MB in all", mode, erasure.bytes / 1e6)
    return found


def main() -> None:
    os.environ.update(QUIET_ENVIRONMENT)
    # The tests know how to start a deployment on loopback.
    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds office_caltech10")
    parser.add_argument("silos", type=int, help="a multiple of 4; erasures are timed only with 4")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(io.StringIO()):
        found = measure(options.data.resolve(), options.silos, Path(scratch))
    for name, by_mode in found.items():
        plain, secure = (median(by_mode[mode]) for mode in MODES)
        print(f"| {options.silos} | {name} | {plain:.1f} | {secure:.1f} | {secure / plain:.2f} |")


if __name__ == "__main__":
    main()
