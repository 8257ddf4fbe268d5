"""The ClientApp: message -> task -> reply."""

import logging
from pathlib import Path

from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp
from pydantic import ValidationError

from client_app.answer import answer
from client_app.state import SiloState
from fudws_core.policy import SiloHome
from fudws_core.protocol import Instruction, Reply

app = ClientApp()


def respond(message: Message, context: Context) -> tuple[Reply, dict[str, bytes]]:
    try:
        task = Instruction.model_validate_json(str(message.content["task"]["json"]))
    except ValidationError:
        # A newer coordinator must still hear of a withdrawal.
        home = context.node_config.get("home")
        if home and SiloHome(Path(str(home))).withdrawn.exists():
            return Reply(refusal="withdrawn"), {}
        raise
    blobs = {key: array.data for key, array in message.content.array_records["models"].items()}
    # Whoever starts a node writes its node config, so a message cannot pass for a simulation.
    simulated = "home" not in context.node_config and "partition-id" in context.node_config
    folder = task.simulated_home if simulated else context.node_config["home"]
    return answer(SiloState(SiloHome(Path(str(folder)))), task, blobs, simulated)


def handle(message: Message, context: Context) -> Message:
    try:
        reply, updates = respond(message, context)
    except Exception as error:  # Flower would send its text to the coordinator
        logging.getLogger(__name__).exception("Cannot answer the coordinator")
        reply = Reply(refusal="bad-task" if isinstance(error, ValidationError) else "failed")
        updates = {}
    arrays = {
        key: Array(dtype="uint8", shape=(len(blob),), stype="safetensors", data=blob)
        for key, blob in updates.items()
    }
    # Without defaults, a coordinator of any release can read a withdrawal.
    text = reply.model_dump_json(exclude_defaults=True)
    content = RecordDict({"reply": ConfigRecord({"json": text}), "models": ArrayRecord(arrays)})
    return Message(content, reply_to=message)


for register in (app.train, app.evaluate, app.query):
    register()(handle)
