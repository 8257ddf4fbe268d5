"""A site on FLARE's Client API. For each model it notes when that came, and its accuracy."""

import json
import sys
import time
from pathlib import Path

import nvflare.client as flare
from network import Network
from peer import task

file = Path(sys.argv[1])
config, network = json.loads(file.read_text()), Network(str(file))
flare.init()
site, recipe = flare.get_site_name(), network.recipe
training, test = (task.load(recipe, Path(config["data"], site), side) for side in ("train", "test"))
while flare.is_running():
    received, came = flare.receive(), time.time()
    network.load_state_dict(received.params)
    accuracy = task.accuracy(recipe.model, test)
    with file.with_name(f"{site}.jsonl").open("a") as notes:
        notes.write(json.dumps([came, accuracy]) + "\n")
    if received.current_round < config["rounds"]:
        task.train(recipe, training, received.current_round + 1)
    reply = flare.FLModel(
        params=network.state_dict(),
        metrics={"accuracy": accuracy},
        meta={"NUM_STEPS_CURRENT_ROUND": len(training.dataset)},
    )
    flare.send(reply)
