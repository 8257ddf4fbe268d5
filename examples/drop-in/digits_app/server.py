"""The server trains, forgets one node, recovers and saves the model."""

from pathlib import Path

import torch
from flwr.app import ArrayRecord, Context, MetricRecord
from flwr.serverapp import Grid, ServerApp

from digits_app.task import DigitNet, held_out_scores
from fudws.dropin import FuDws  # FU-DWS

app = ServerApp()


def score(_: int, arrays: ArrayRecord) -> MetricRecord:
    model = DigitNet()
    model.load_state_dict(arrays.to_torch_state_dict())
    return MetricRecord(held_out_scores(model))


@app.main()
def main(grid: Grid, context: Context) -> None:
    config, model = context.run_config, DigitNet()
    out = Path(config["out"])
    out.mkdir(parents=True, exist_ok=True)
    if config["saved-model"]:
        model.load_state_dict(torch.load(config["saved-model"], weights_only=True))

    strategy = FuDws(  # FU-DWS, in place of FedAvg
        forget=config["forget"],
        after_round=config["after-round"],
        leavers_file=out / "leavers.txt",
    )
    arrays = ArrayRecord(model.state_dict())
    result = strategy.start(grid, arrays, config["rounds"], evaluate_fn=score)
    torch.save(result.arrays.to_torch_state_dict(), out / "model.pt")
