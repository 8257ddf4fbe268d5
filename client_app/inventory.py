"""Taking stock of a silo's images, before any work and whatever their problems. No torch here."""

import numpy as np

from client_app.parcels import parcel_files
from client_app.solo_record import usable_solo_model
from client_app.state import Refused
from client_app.trained import (
    add_ids,
    adoption_file,
    archive_file,
    count_gone,
    erasable_ids,
    read_ids,
    record_consulted,
    set_archived,
    shaping_ids,
)
from fudws_core.images import ImageProblems
from fudws_core.images.load import Scan
from fudws_core.images.silo import images_in_common, recorded_ids
from fudws_core.policy import SiloHome
from fudws_core.protocol import Instruction, Inventory


def take_inventory(home: SiloHome, task: Instruction, scan: Scan, tidy: bool = True) -> Inventory:
    """`tidy` also deletes a solo model that learned from an image which has gone."""
    present, archived = scan.table.ids, read_ids(archive_file(home))
    withdrawn = np.union1d(erasable_ids(home), np.fromiter(scan.withdrawn.values(), np.uint64))
    # An image that comes back and goes again needs a new declaration. A leaver's can have none.
    void = np.concatenate([present, withdrawn, *map(recorded_ids, task.simulated_leavers.values())])
    if len(archived) and np.isin(archived, void).any():
        set_archived(home, np.setdiff1d(archived, void))
    if task.adopted and task.adopted in task.lineages:
        record_adoption(home, task.adopted, scan)
    gone = {lineage: count_gone(home, lineage, present) for lineage in task.lineages}
    return Inventory(
        removed={lineage: counts[0] for lineage, counts in gone.items()},
        archived={lineage: counts[1] for lineage, counts in gone.items()},
        classes=None if scan.problems else scan.table.classes_held,
        withdrawn_from=[
            lineage
            for lineage, (removed, _) in gone.items()
            if removed and np.isin(withdrawn, shaping_ids(home, lineage)).any()
        ],
        models=sorted(parcel_files(home)),
        solo=usable_solo_model(home, present, scan.table.labels, scan.pixel_rule, tidy),
    )


def record_adoption(home: SiloHome, lineage: int, scan: Scan) -> None:
    """Any image that this silo has had may be in a model that was trained elsewhere."""
    ids, is_news = scan.table.ids, not adoption_file(home).exists()
    if is_news and (split := home.cache / "split.npz").exists():
        # That record holds patients' keys too.
        ids = np.union1d(ids, np.setdiff1d(recorded_ids(str(split)), scan.table.patients))
    record_consulted(home, lineage, ids)
    if is_news:
        add_ids(adoption_file(home), ids)


def refuse_leavers_images(task: Instruction, scan: Scan) -> None:
    if problems := images_in_common(scan, task.simulated_leavers):
        raise Refused("leavers-images", str(ImageProblems(problems)))
