"""Taking stock of a silo's images, before any work and whatever their problems. No torch here."""

from pathlib import Path

import numpy as np

from client_app.state import Refused
from client_app.trained import archive_file, count_gone, read_ids, set_archived
from fudws_core.images import ImageProblems
from fudws_core.images.load import Scan
from fudws_core.policy import SiloHome
from fudws_core.protocol import Inventory, Task
from fudws_core.silo_images import images_in_common


def take_inventory(home: SiloHome, task: Task, scan: Scan) -> Inventory:
    present, archived = scan.table.ids, read_ids(archive_file(home))
    # An image that comes back and then goes again needs a new declaration.
    if np.isin(archived, present).any():
        set_archived(home, np.setdiff1d(archived, present))
    gone = {lineage: count_gone(home, lineage, present) for lineage in task.lineages}
    return Inventory(
        removed={lineage: counts[0] for lineage, counts in gone.items()},
        archived={lineage: counts[1] for lineage, counts in gone.items()},
        classes=None if scan.problems else np.unique(scan.table.labels).tolist(),
    )


def refuse_leavers_images(task: Task, scan: Scan) -> None:
    if problems := images_in_common(scan, map(Path, task.simulated_leavers)):
        raise Refused("leavers-images", str(ImageProblems(problems)))
