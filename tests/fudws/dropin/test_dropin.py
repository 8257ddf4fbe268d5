"""The Strategy and the mod, around a tiny app in this process."""

import os
import re
from copy import deepcopy
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from dropin_grid import AppGrid
from federations import ROOT
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp.strategy import FedAvg
from torch import nn

from fudws.dropin import FuDws, mod, surgery_mod
from fudws_core.errors import FudwsError
from fudws_core.weights import weights_of

LEAVER, OTHERS = 10, (11, 12, 13)


def network():
    layers = nn.Conv2d(1, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(), nn.Linear(64, 48)
    return nn.Sequential(*layers, nn.ReLU(), nn.Linear(48, 2))


def batches(context):
    random = torch.Generator().manual_seed(context.node_config["partition-id"])
    images = torch.randn(48, 1, 4, 4, generator=random)
    return list(zip(images.split(16), (images.mean((1, 2, 3)) > 0).long().split(16), strict=True))


def by_sgd(model, context, optimizer=None):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), 0.05, 0.9, weight_decay=0.01)
    for images, labels in batches(context):
        optimizer.zero_grad()
        F.cross_entropy(model(images), labels).backward()
        optimizer.step()


def by_adamw_beside_a_teacher(model, context):
    deepcopy(model)(batches(context)[0][0])
    by_sgd(model, context, torch.optim.AdamW(model.parameters(), 0.01))


def by_a_new_optimizer_each_epoch(model, context):
    by_sgd(model, context)
    by_sgd(model, context)


def by_hand(model, _):
    for parameter in model.parameters():
        parameter.data *= 0.9


def app_that_trains(fit=by_sgd, mods=None):
    app = ClientApp(mods=[surgery_mod(network, batches)] if mods is None else mods)

    def answer(message, **records):
        metrics = MetricRecord({"num-examples": 48})
        return Message(RecordDict({"metrics": metrics, **records}), reply_to=message)

    @app.train()
    def train(message, context):
        assert len(message.content.array_records) == 1
        model = network()
        model.load_state_dict(message.content["arrays"].to_torch_state_dict())
        fit(model, context)
        return answer(message, arrays=ArrayRecord(model.state_dict()))

    app.evaluate()(lambda message, _: answer(message))
    return app


def start_weights(seed=1):
    torch.manual_seed(seed)
    return ArrayRecord(network().state_dict())


def same(first, second):
    return first.keys() == second.keys() and all(first[key].equal(second[key]) for key in first)


def rounds_of(messages):
    """Of the messages that carry a model."""
    return [
        (message.metadata.message_type, message.content["config"]["server-round"])
        for message in messages
        if message.content.array_records
    ]


@pytest.fixture
def grid():
    return AppGrid(app_that_trains())


@pytest.fixture
def run(tmp_path):
    def run(grid, rounds=3, evaluate_fn=None, **options):
        usual = {"forget": "partition-id=0", "after_round": 1, "connect_wait": 0}
        strategy = FuDws(**{"leavers_file": tmp_path / "leavers.txt", **usual, **options})
        result = strategy.start(grid, start_weights(), rounds, evaluate_fn=evaluate_fn)
        return SimpleNamespace(verdict=strategy.verdict, arrays=result.arrays)

    return run


@pytest.fixture
def cuts(monkeypatch):
    """What each node's cut was given, and what it gave."""
    calls, cut = [], mod.cut

    def watched(model, **given):
        trainable = cut(model, **given)
        calls.append(SimpleNamespace(**deepcopy(given), model=model, trainable=trainable))
        return trainable

    monkeypatch.setattr(mod, "cut", watched)
    return calls


@pytest.mark.parametrize("name", ["partition-id=0", "node-id=10", " node-name = site-0 "])
def test_the_leaver_trains_until_it_leaves_and_then_gets_nothing(grid, run, name, caplog):
    assert run(grid, forget=name, min_available_nodes=4).verdict == "unverified"
    assert "unverified" in caplog.records[-1].getMessage()
    assert rounds_of(grid.sent_to(LEAVER)) == [("train", 1), ("evaluate", 1)]
    assert grid.sent_to(LEAVER)[-1].metadata.message_type == "evaluate"
    assert [len(rounds_of(grid.sent_to(node))) for node in OTHERS] == [6, 6, 6]


def test_a_restart_with_the_same_arguments_leaves_the_leaver_out(grid, run):
    run(grid)
    same_ids, new_ids = AppGrid(app_that_trains()), AppGrid(app_that_trains(), first=20)
    run(same_ids)
    assert same_ids.sent_to(LEAVER) == []
    run(new_ids)
    (question,) = new_ids.sent_to(20)
    assert list(question.content) == ["fudws"] and not question.content.array_records


@pytest.mark.parametrize(("forget", "taking_part"), [("", OTHERS), ("partition-id=1", (12, 13))])
def test_later_runs_leave_out_earlier_leavers(grid, run, forget, taking_part):
    run(grid)
    later = AppGrid(app_that_trains())
    run(later, forget=forget, after_round=0)
    assert tuple(node for node in later.online if rounds_of(later.sent_to(node))) == taking_part


def test_an_offline_leaver_gets_no_model_when_it_returns(grid, run):
    grid.online.remove(LEAVER)

    def connect(number, _):
        grid.online += [LEAVER] * (number == 1)

    assert run(grid, after_round=0, allow_offline=True, evaluate_fn=connect).verdict
    assert len(grid.sent_to(LEAVER)) == 1 and rounds_of(grid.sent_to(LEAVER)) == []


def test_a_leaver_that_is_still_connecting_is_waited_for(grid, run, monkeypatch):
    grid.online.remove(LEAVER)
    monkeypatch.setattr("time.sleep", lambda _: grid.online.append(LEAVER))
    run(grid, connect_wait=60)
    assert rounds_of(grid.sent_to(LEAVER)) == [("train", 1), ("evaluate", 1)]


def test_with_nobody_to_forget_it_is_fedavg(grid, run):
    plain = AppGrid(app_that_trains(mods=[]))
    expected, result = FedAvg().start(plain, start_weights()), run(grid, forget="")
    torch.testing.assert_close(
        result.arrays.to_torch_state_dict(), expected.arrays.to_torch_state_dict()
    )
    assert len(grid.sent) == len(plain.sent) and result.verdict is None


def test_the_cut_gets_both_global_models_the_origin_and_the_node_s_own(run, cuts):
    local, models = {}, {}

    def fit(model, context):
        by_sgd(model, context)
        local.setdefault(context.node_id, []).append(weights_of(model))

    grid = AppGrid(app_that_trains(fit))
    run(grid, after_round=2, evaluate_fn=lambda n, arrays: models.update({n: arrays}))
    origin, previous, current = (models[n].to_torch_state_dict() for n in range(3))
    for node, cut in zip(OTHERS, cuts, strict=True):
        assert same(cut.origin, origin) and same(cut.previous, previous)
        assert same(cut.current, current) and same(cut.local, local[node][1])
        assert not grid.contexts[node].state


def test_every_remaining_node_cuts_although_rounds_take_a_sample(grid, run, cuts):
    run(grid, fraction_train=0.25, min_train_nodes=1)
    assert len(cuts) == len(OTHERS)


def test_a_saved_model_needs_no_origin_and_no_previous_model(grid, run, cuts):
    run(grid, after_round=0)
    assert rounds_of(grid.sent_to(LEAVER)) == []
    assert [cut.trainable for cut in cuts] == [None] * 3
    assert all(same(cut.origin, cuts[0].origin) for cut in cuts)


def test_a_saved_model_s_origin_and_previous_model_are_used(grid, run, cuts):
    origin, previous = start_weights(2), start_weights(3)
    run(grid, after_round=0, origin=origin, previous=previous)
    assert same(cuts[0].origin, origin.to_torch_state_dict())
    assert same(cuts[0].previous, previous.to_torch_state_dict())


@pytest.mark.parametrize("fit", [by_sgd, by_adamw_beside_a_teacher, by_a_new_optimizer_each_epoch])
def test_frozen_channels_keep_their_bits_at_each_step_of_the_cut_s_round_only(run, cuts, fit):
    passes = []

    def watched(model, context):
        passes.append(seen := [])
        model.register_forward_pre_hook(lambda module, _: seen.append(weights_of(module)))
        fit(model, context)

    def frozen_rows(weights, cut):
        return torch.cat([weights[f"{n}.weight"][~m].flatten() for n, m in cut.trainable.items()])

    run(AppGrid(app_that_trains(watched)))
    assert sum(len(frozen_rows(weights_of(cut.model), cut)) for cut in cuts) > 0
    for cut, (first, *later) in zip(cuts, passes[4:7], strict=True):
        assert same(first, weights_of(cut.model)) and not same(first, later[-1])
        assert all(frozen_rows(step, cut).equal(frozen_rows(first, cut)) for step in later)
    assert all((steps[0]["4.weight"] != steps[-1]["4.weight"]).any(1).all() for steps in passes[7:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"forget": "partition-id=7"}, "no connected node is partition-id=7.*partition-id=3"),
        ({"forget": "partition-id=0,site=x"}, "no connected node is site=x"),
        ({"forget": 0}, "KEY=VALUE"),
        ({"after_round": 3}, "would be round 4"),
        ({"after_round": -1}, "would be round 0"),
        ({"leavers_file": os.devnull + "/leavers.txt"}, "Cannot keep the list"),
    ],
)
def test_a_bad_request_stops_before_any_training(grid, run, tmp_path, options, message):
    with pytest.raises(FudwsError, match=message):
        run(grid, **options)
    assert rounds_of(grid.sent) == []
    assert not any(file.read_text() for file in tmp_path.iterdir())


def test_a_node_without_the_mod_stops_the_run_before_any_training(grid, run):
    grid.apps[12] = app_that_trains(mods=[])
    with pytest.raises(FudwsError, match=r"(?s)node 12 .*surgery_mod"):
        run(grid)
    assert rounds_of(grid.sent) == []


def other_network():
    return nn.Linear(2, 2)


def handler_alone(message, context):
    message.content = RecordDict({"arrays": message.content["arrays"]})
    return app_that_trains(mods=[])(message, context)


@pytest.mark.parametrize(
    ("app", "message"),
    [
        (handler_alone, "answered without the mod"),
        (lambda *_: None, "gave no answer"),
        (app_that_trains(by_hand), "frozen channels"),
        (app_that_trains(mods=[surgery_mod(other_network, batches)]), "same layers"),
        (app_that_trains(mods=[surgery_mod(network, lambda _: [])]), "no batch"),
        (app_that_trains(mods=[surgery_mod(network, lambda _: [{"x": 1, "y": 2}])]), "pair"),
    ],
)
def test_a_node_that_does_not_cut_stops_the_run(grid, run, app, message):
    def swap(number, _):
        if number == 1:
            grid.apps |= dict.fromkeys(OTHERS, app)

    with pytest.raises(FudwsError, match=f"Nothing was forgotten.*{message}"):
        run(grid, evaluate_fn=swap)


def test_the_model_cannot_be_its_own_origin(grid, run):
    with pytest.raises(FudwsError, match="would remove nothing"):
        run(grid, after_round=0, origin=start_weights())


def test_somebody_must_remain(grid, run):
    with pytest.raises(FudwsError, match="no node remains"):
        run(grid, forget="num-partitions=4")


def test_the_manual_s_lines_work_on_batches_that_are_dicts(tmp_path, monkeypatch):
    def load_data(partition, *_):
        own = batches(SimpleNamespace(node_config={"partition-id": partition}))
        return [{"img": images, "label": labels} for images, labels in own], None

    monkeypatch.chdir(tmp_path)
    client, server = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/drop-in.md").read_text(), re.S
    )
    names = {"Net": network, "load_data": load_data, "ClientApp": lambda mods: mods}
    exec(client + server, names)
    grid, strategy = AppGrid(app_that_trains(mods=names["app"])), names["strategy"]
    strategy.start(grid, start_weights(), strategy.cut_round)
    assert strategy.verdict == "unverified"
