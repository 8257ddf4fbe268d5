"""Taking stock of a silo's images, before any work and whatever their problems. No torch here."""

import numpy as np

from client_app.state import Refused
from client_app.trained import archive_file, count_gone, read_ids, set_archived
from fudws_core.images import ImageProblems
from fudws_core.images.load import Scan
from fudws_core.images.silo import images_in_common, recorded_ids
from fudws_core.policy import SiloHome
from fudws_core.protocol import Instruction, Inventory


def take_inventory(home: SiloHome, task: Instruction, scan: Scan) -> Inventory:
    present, archived = scan.table.ids, read_ids(archive_file(home))
    # An image that comes back and goes again needs a new declaration. A leaver's can have none.
    void = np.concatenate([present, *map(recorded_ids, task.simulated_leavers.values())])
    if len(archived) and np.isin(archived, void).any():
        set_archived(home, np.setdiff1d(archived, void))
    gone = {lineage: count_gone(home, lineage, present) for lineage in task.lineages}
    return Inventory(
        removed={lineage: counts[0] for lineage, counts in gone.items()},
        archived={lineage: counts[1] for lineage, counts in gone.items()},
        classes=None if scan.problems else np.unique(scan.table.labels).tolist(),
    )


def refuse_leavers_images(task: Instruction, scan: Scan) -> None:
    if problems := images_in_common(scan, task.simulated_leavers):
        raise Refused("leavers-images", str(ImageProblems(problems)))
