"""`fudws.withdraw_images`: a silo's side of the erasure of one patient."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from client_app.solo_record import delete_own_results
from client_app.state import SiloState
from client_app.trained import add_ids, erasable_ids, ever_shaping_ids, unattributed_file
from fudws.api.errors import our_errors
from fudws_core.errors import FudwsError
from fudws_core.images import withdrawn
from fudws_core.images.silo import scan_silo
from fudws_core.policy import SiloHome


@dataclass(frozen=True)
class Withdrawal:
    # That this call withdrew.
    images: int
    # Of those, how many a model has learned from. None if the silo has no record of any training.
    in_the_model: int | None
    # Images that models learned from and that had left the folder before. They may be a withdrawn
    # patient's, so they are erased too, even if they were archived.
    gone_before: int


@our_errors()
def withdraw_images(
    silo: str | Path,
    patients: str | Sequence[str] = (),
    files: str | Path | Sequence[str | Path] = (),
    *,
    dry_run: bool = False,
) -> Withdrawal:
    """Stop using these patients' images and these files. The coordinator learns only a count."""
    state = SiloState(home := SiloHome(Path(silo)))
    if home.withdrawn.exists():
        raise FudwsError(f"The whole silo in {silo} has withdrawn already, with all its images.")
    if (blueprint := state.memory.blueprint) is None:
        raise FudwsError(
            f"The silo in {silo} has no record of any work, so nothing was withdrawn. If it is "
            "new, take the images out of its folder. If it has lost its state, or the federation "
            "has adopted a model that it trained, a model may hold them: let the coordinator "
            "contact it, and run this again."
        )
    patients = [patients] if isinstance(patients, str) else patients
    files = [files] if isinstance(files, str | Path) else files
    with state.locked():
        earlier, shaping = erasable_ids(home), ever_shaping_ids(home)
        gone = shaping[:0]
        if patients:
            gone = np.setdiff1d(shaping, np.union1d(scan_silo(home, blueprint).table.ids, earlier))
        count = withdrawn.withdraw_images(home, blueprint, patients, files, dry_run)
        if (count or len(gone)) and not dry_run:
            add_ids(unattributed_file(home), gone)
            delete_own_results(home)
            state.log("withdrawal of images", images=count)
        fresh = np.setdiff1d(withdrawn.withdrawn_ids(home), earlier)
    return Withdrawal(
        count, int(np.isin(fresh, shaping).sum()) if len(shaping) else None, len(gone)
    )
