"""The client's half: cut the model that arrives, then let the app's own handler train it."""

from collections.abc import Callable, Iterable
from typing import cast

import torch
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, RecordDict
from torch import Tensor, nn

from fudws.dropin.freezing import check_frozen, freeze_copies
from fudws.dropin.messages import CUT, IDENTIFY, KEEP_LOCAL, NOTE, ORIGIN, PREVIOUS
from fudws_core.errors import FudwsError
from fudws_core.surgery.cut import cut
from fudws_core.surgery.layers import editable_layers, find_layers
from fudws_core.weights import Weights, weights_of

Handler = Callable[[Message, Context], Message]
Batches = Iterable[tuple[Tensor, Tensor]]
# In the node's state, from the round before the cut until the cut.
LOCAL = "fudws-local"


def surgery_mod(
    make_model: Callable[[], nn.Module],
    load_batches: Callable[[Context], Batches],
    images: int = 256,
) -> Callable[[Message, Context, Handler], Message]:
    """`load_batches` gives the node's (images, labels) batches. The cut reads `images` of them."""

    def mod(message: Message, context: Context, call_next: Handler) -> Message:
        note = message.content.config_records.get(NOTE, ConfigRecord())
        step = note.get("step")
        if step == IDENTIFY:
            own, keys = context.node_config, cast(list[str], note["keys"])
            asked = ConfigRecord({key: str(own[key]) for key in keys if key in own})
            return Message(RecordDict({NOTE: asked}), reply_to=message)
        if step == CUT:
            sample = first_images(load_batches(context), images)
            return cut_and_train(untrained(make_model), sample, message, context, call_next)
        reply = call_next(message, context)
        if step == KEEP_LOCAL and reply.has_content():
            context.state[LOCAL] = arrays_in(reply)
        return reply

    return mod


def cut_and_train(
    model: nn.Module,
    sample: tuple[Tensor, Tensor],
    message: Message,
    context: Context,
    call_next: Handler,
) -> Message:
    # A copy, as the messages of one round may share their content.
    content = RecordDict(dict(message.content))
    note, device = content.pop(NOTE), next(model.parameters()).device
    images, labels = (tensor.to(device) for tensor in sample)
    arrays_key = str(note["arrays"])
    current, origin = take(content, arrays_key), take(content, ORIGIN) or weights_of(model)
    check_weights(model, current, origin)
    trainable = cut(
        model,
        current=current,
        origin=origin,
        images=images,
        labels=labels,
        local=take(context.state, LOCAL),
        previous=take(content, PREVIOUS),
    )
    shrink_head(model, current, images)
    content[arrays_key] = ArrayRecord(model.state_dict())
    message.content = content
    with freeze_copies(model, trainable or {}):
        reply = call_next(message, context)
    if reply.has_content():
        check_frozen(model, trainable or {}, arrays_in(reply).to_torch_state_dict())
        reply.content[NOTE] = ConfigRecord({"step": CUT})
    return reply


@torch.no_grad()
def shrink_head(model: nn.Module, trained: Weights, images: Tensor) -> None:
    """To the size that the app's own training gave it, which changes no prediction.

    The cut fits a head many times larger, and SGD without gradient clipping diverges from that.
    """
    name = find_layers(model, images).head
    head = editable_layers(model)[name]
    factor = trained[f"{name}.weight"].norm().item() / head.weight.norm()
    if factor < 1:
        for parameter in head.parameters():
            parameter.mul_(factor)


@torch.random.fork_rng(devices=[])
def untrained(make_model: Callable[[], nn.Module]) -> nn.Module:
    """It stands in for an unknown origin, so every node must draw the same weights."""
    torch.default_generator.manual_seed(0)
    return make_model()


def first_images(batches: Batches, count: int) -> tuple[Tensor, Tensor]:
    images, labels = [], []
    for batch in batches:
        is_pair = isinstance(batch, tuple | list) and len(batch) == 2
        if not (is_pair and all(map(torch.is_tensor, batch))):
            raise FudwsError(
                "surgery_mod needs each batch as a pair of tensors, (images, labels). For batches "
                'that are dicts, give ((batch["img"], batch["label"]) for batch in loader).'
            )
        images.append(batch[0])
        labels.append(batch[1])
        if sum(map(len, images)) >= count:
            break
    if not images:
        raise FudwsError("surgery_mod got no batch. Give it this node's training images.")
    return torch.cat(images)[:count], torch.cat(labels)[:count]


def check_weights(model: nn.Module, current: Weights, origin: Weights) -> None:
    def shapes(weights: Weights) -> dict[str, torch.Size]:
        return {name: tensor.shape for name, tensor in weights.items()}

    if not shapes(model.state_dict()) == shapes(current) == shapes(origin):
        raise FudwsError(
            "The network given to surgery_mod, the global model and the origin do not have the "
            "same layers. Make all three from one class, and send its whole state_dict()."
        )
    if all(torch.equal(tensor, origin[name]) for name, tensor in current.items()):
        raise FudwsError(
            "The origin is the model to be cut, so the cut would remove nothing. As `origin`, "
            "give weights that the leaver never trained, and let surgery_mod's network load none."
        )


def take(records: RecordDict, key: str) -> Weights:
    """Remove these weights, which are empty if they are not there."""
    return records.array_records.pop(key, ArrayRecord()).to_torch_state_dict()


def arrays_in(reply: Message) -> ArrayRecord:
    """FedAvg takes a reply's only ArrayRecord, whatever its key."""
    return next(iter(reply.content.array_records.values()), ArrayRecord())
