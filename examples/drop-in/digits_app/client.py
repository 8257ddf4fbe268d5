"""A node trains and scores the model that it is sent."""

from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from digits_app.task import DigitNet, fit, own_batches, share_called
from fudws.dropin import surgery_mod  # FU-DWS

app = ClientApp(mods=[surgery_mod(DigitNet, own_batches)])  # FU-DWS


def model_in(message: Message) -> DigitNet:
    model = DigitNet()
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    return model


@app.train()
def train(message: Message, context: Context) -> Message:
    model, batches = model_in(message), own_batches(context)
    fit(model, batches)
    size = MetricRecord({"num-examples": len(batches.dataset)})
    answer = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": size})
    return Message(answer, reply_to=message)


@app.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    images, labels = own_batches(context).dataset.tensors
    accuracy = share_called(model_in(message), images, labels)
    scores = MetricRecord({"num-examples": len(labels), "training-accuracy": accuracy})
    return Message(RecordDict({"metrics": scores}), reply_to=message)
