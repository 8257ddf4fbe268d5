"""`python job.py CONFIG.json`: NVIDIA FLARE's FedAvg recipe in its simulator."""

import json
import sys
from pathlib import Path

from nvflare.app_opt.pt.recipes.fedavg import FedAvgRecipe
from nvflare.recipe import SimEnv

if __name__ == "__main__":
    config = json.loads((file := Path(sys.argv[1])).read_text())
    sites = sorted(site.name for site in Path(config["data"]).iterdir())
    recipe = FedAvgRecipe(
        model={"class_path": "network.Network", "args": {"config_file": str(file)}},
        min_clients=len(sites),
        # A site scores the model that it receives, so the last one takes a further round.
        num_rounds=config["rounds"] + 1,
        train_script=str(Path(__file__).with_name("site_script.py")),
        train_args=str(file),
    )
    # With a thread for each site, their processes last. With fewer, each round starts them again.
    recipe.execute(SimEnv(clients=sites, workspace_root=str(file.with_suffix(""))))
