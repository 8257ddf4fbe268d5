"""The Strategy is one by Flower's own rules."""

from federations import LocalGrid, make_workspace, operate
from flwr.app import ArrayRecord

from server_app.strategy import UnlearningStrategy, as_array


def test_flower_s_own_loop_trains_the_model_that_fudws_trains(tmp_path):
    trained = operate(make_workspace(tmp_path, fit_head=False), "train")
    workspace, grid = make_workspace(tmp_path / "new"), LocalGrid()
    origin = ArrayRecord({"model": as_array(workspace.load(workspace.history.origin))})
    result = UnlearningStrategy(grid, workspace).start(grid, origin, num_rounds=3)
    assert result.arrays["model"].data == trained.load(trained.history.current)
    scores = trained.history.scores[trained.history.current.number].values()
    right = sum(silo.accuracy * silo.images for silo in scores) / sum(
        silo.images for silo in scores
    )
    assert result.evaluate_metrics_clientapp[3]["accuracy"] == right
