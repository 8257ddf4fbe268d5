"""The example's ClientApp, which also saves what each message brought and what came of it."""

import sys
import time
from pathlib import Path

import torch
from digits_app.client import app as example
from flwr.clientapp import ClientApp

from fudws.dropin import mod
from fudws.runtime.flower.offline import keep_ray_local
from fudws_core.surgery.cut import cut

if "flwr.simulation.app" in sys.modules:
    keep_ray_local()

app = ClientApp()


@app.train()
@app.evaluate()
def watch(message, context):
    def watched_cut(model, **given):
        seen["trainable"] = cut(model, **given)
        seen["cut"] = model.state_dict()
        return seen["trainable"]

    def weights_in(content):
        return {key: dict(r.to_torch_state_dict()) for key, r in content.array_records.items()}

    seen = {
        "partition": context.node_config["partition-id"],
        "round": message.content.get("config", {}).get("server-round", 0),
        "received": weights_in(message.content),
    }
    mod.cut = watched_cut
    reply = example(message, context)
    seen["returned"] = weights_in(reply.content)
    torch.save(seen, Path(context.run_config["out"], f"{time.time_ns()}.seen"))
    return reply
