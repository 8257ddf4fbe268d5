"""Secure sums between the real ServerApp and ClientApps, in one process."""

import json
import shutil

import numpy as np
import pytest
import torch
from deployments import TINY, Deployment
from federations import (
    CLASSES,
    FleetGrid,
    command,
    draw_domain,
    make_workspace,
    operate,
    task_in,
    write_data,
    write_domain,
)
from flwr.app import Array, Error, Message

from client_app import work
from client_app.answer import answer
from client_app.state import SiloState
from fudws_core.errors import FudwsError
from fudws_core.keys import fingerprint, read_public_key
from fudws_core.sums.fixed_point import FixedPoint
from fudws_core.sums.messages import Unmask
from fudws_core.weights import pack, unpack
from server_app.strategy import UnlearningStrategy, as_array
from server_app.workspace.events import Round

SILOS = ("east", "north", "south", "west")
CRASHED = 8


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    root = tmp_path_factory.mktemp("secure")
    write_domain(write_data(root / "data") / "east.npz", *draw_domain(8))
    settings = {**TINY, "connect_wait": 0, "quorum": 0.5, "fit_head": False}
    federation = Deployment(root, CLASSES, settings)
    for silo in SILOS:
        federation.enrol(silo, root / "data" / f"{silo}.npz")
    return federation


@pytest.fixture
def copy(template, tmp_path_factory):
    def make():
        twin = object.__new__(Deployment)
        twin.root = shutil.copytree(template.root, tmp_path_factory.mktemp("twin") / "all")
        twin.folder = twin.root / "workspace"
        return twin

    return make


@pytest.fixture
def federation(copy):
    return copy()


class Watched(FleetGrid):
    """Keeps every reply. `lose` maps a silo to the step from which on it is gone."""

    def __init__(self, federation, online=SILOS, lose=None, meddle=lambda task, reply: None):
        super().__init__(federation, online, on_reply=self.watch)
        self.lose, self.gone, self.meddle, self.replies = lose or {}, set(), meddle, []

    def watch(self, task, reply):
        step = task.sum_step.step if task.sum_step else "keys" if task.wants_keys else None
        self.gone |= {task.silo} if step and self.lose.get(task.silo) == step else set()
        if step and task.silo in self.gone:
            return Message(Error(CRASHED), reply_to=self.messages[task.silo])
        self.meddle(task, reply)
        self.replies.append((task, reply.content))
        return reply

    def push_messages(self, messages):
        self.messages = {task_in(message).silo: message for message in messages}
        super().push_messages(messages)

    def at(self, step):
        replies = [(task, content) for task, content in self.replies if task.sum_step]
        return [(task, content) for task, content in replies if task.sum_step.step == step]


def train(federation, grid=None, **settings):
    """One round, which it returns."""
    settings |= {"rounds": 1, "keep_solo_models": False}
    workspace = operate(federation.workspace, "train", grid or Watched(federation), **settings)
    return rounds_in(workspace)[-1]


def rounds_in(workspace):
    return [entry.event for entry in workspace.ledger.entries if isinstance(entry.event, Round)]


def weights_after(federation):
    return unpack(federation.workspace.load(federation.workspace.history.current))


@pytest.mark.slow
def test_every_route_is_secure_by_default_and_gives_the_simulation_s_model(federation, tmp_path):
    simulated = make_workspace(tmp_path, federation.root / "data")
    grid, more = Watched(federation), {"fit_head": True, "recovery_epochs": 0.75}
    for operation, arguments in (
        ("train", {"rounds": 2, "keep_standbys": True}),
        ("forget", {"names": "west", "method": "fudws", "accept_unverified": True}),
        ("forget", {"names": "east", "method": "solo"}),
    ):
        simulated = operate(simulated, operation, **arguments, **more)
        deployed = operate(federation.workspace, operation, grid, **arguments, **more)
        assert deployed.history.current.hash == simulated.history.current.hash
    made = rounds_in(deployed)
    assert {step.method for step in made} >= {None, "head", "fudws", "solo"}
    assert all(step.secure for step in made) and any("standby" in step.track for step in made)
    with_arrays = [task for task, content in grid.replies if content["models"]]
    assert {task.sum_step.step for task in with_arrays} == {"mask"}
    assert [path.name for path in federation.home("north").sums.iterdir()] == ["keys.json"]


@pytest.mark.parametrize("step", ["keys", "share", "mask", "unmask"])
def test_the_secure_sum_is_right_after_a_drop_out_at_each_step(copy, step):
    secure, plain, stayed = copy(), copy(), SILOS if step == "unmask" else SILOS[:3]
    made = train(secure, Watched(secure, lose={"west": step}))
    expected = train(plain, Watched(plain, stayed), secure_sums="off")
    assert made.secure and not expected.secure and tuple(made.silos) == stayed
    # The scale was agreed with the silo that then dropped out, so the rounding differs.
    assert (made.hash == expected.hash) == (step != "mask")
    torch.testing.assert_close(weights_after(secure), weights_after(plain), rtol=0, atol=1e-5)


def test_the_secure_sum_is_right_after_drop_outs_at_the_mask_and_the_confirmation(copy, tmp_path):
    secure, plain = copy(), copy()
    write_domain(tmp_path / "up.npz", *draw_domain(9))
    for federation in (secure, plain):
        federation.enrol("up", tmp_path / "up.npz")
    grid = Watched(secure, [*SILOS, "up"], {"east": "mask", "up": "confirm"})
    assert list(train(secure, grid).missing) == ["east"]
    train(plain, Watched(plain, [*SILOS[1:], "up"]), secure_sums="off")
    torch.testing.assert_close(weights_after(secure), weights_after(plain), rtol=0, atol=1e-5)


@pytest.mark.parametrize("step", ["share", "mask", "unmask"])
def test_a_secure_round_is_refused_below_the_threshold(federation, step):
    grid = Watched(federation, lose={"east": step, "west": step})
    with pytest.raises(FudwsError, match=r"(?s)'east' was lost.*needs 3 silos, and has 2"):
        train(federation, grid)
    assert not rounds_in(federation.workspace) and bool(grid.at("unmask")) == (step == "unmask")


def test_a_secure_reply_has_no_correlation_with_its_weights(federation, monkeypatch):
    codes, encode = [], FixedPoint.encode

    def watched(*arguments):
        codes.append(bytes(made := encode(*arguments)))
        return made

    monkeypatch.setattr(FixedPoint, "encode", watched)
    train(federation, grid := Watched(federation))
    replies = [content["models"]["0"].data for _, content in grid.at("mask")]
    assert len(replies) == len(codes) == len(SILOS)
    for own, reply in zip(codes, replies, strict=True):
        own, reply = (np.frombuffer(blob, "<i2")[-50_000:] for blob in (own, reply))
        assert abs(np.corrcoef(own, reply)[0, 1]) < 6 / 50_000**0.5
        assert reply.std() == pytest.approx(2**16 / 12**0.5, rel=0.02) and own.std() < 5000


def test_a_silo_gives_up_one_share_of_each_peer_and_no_secure_step_can_be_replayed(federation):
    asked_again = []

    def ask_again(task, reply):
        if task.silo == "north" and task.sum_step and task.sum_step.step in ("mask", "unmask"):
            other_story = task.model_copy(update={"sum_step": Unmask(survivors=list(SILOS[:3]))})
            state = SiloState(federation.home("north"))
            asked_again.extend(answer(state, again, {}, False) for again in (task, other_story))

    train(federation, grid := Watched(federation, meddle=ask_again))
    job = next(task for task, _ in grid.at("share") if task.silo == "north")
    asked_again.append(answer(SiloState(federation.home("north")), job, {}, False))
    outcomes = [(reply.refusal, reply.sum, arrays) for reply, arrays in asked_again]
    assert outcomes == [("secure-sum", None, {})] * 5
    shares = json.loads(grid.at("unmask")[1][1]["reply"]["json"])["sum"]["shares"]
    log = federation.home("north").log.read_text()
    assert shares.keys() == {*SILOS} and not any(share in log for share in shares.values())


@pytest.mark.parametrize("rule", [{"require_secure_sums": True}, {"least_contributors": 3}])
def test_a_downgrade_from_secure_sums_is_refused(federation, rule):
    federation.set_policy("west", **rule)
    assert not train(federation).missing
    assert "requires secure sums" in train(federation, secure_sums="off").missing["west"]


def test_a_silo_s_least_contributors_bind_the_whole_secure_sum(federation):
    federation.set_policy("west", least_contributors=4)
    with pytest.raises(FudwsError, match="needs 4 silos, and has 3"):
        train(federation, Watched(federation, lose={"east": "mask"}))
    made = train(federation, Watched(federation, SILOS[1:]))
    assert list(made.silos) == ["north", "south"] and "needs 4 silos" in made.missing["west"]


def test_a_pinned_silo_takes_no_part_in_a_secure_sum_with_a_stranger(federation):
    keys = [fingerprint(read_public_key(federation.home(silo).public_key)) for silo in SILOS]
    west = ["--silo", federation.root / "west"]
    assert "pinned" not in (federation.root / "west" / "silo.toml").read_text()
    with pytest.raises(FudwsError, match="is no fingerprint"):
        command("silo", "pin", "north", *west)
    command("silo", "pin", keys[1].upper(), keys[2], *west)
    assert "not pinned the key of 'east'" in train(federation).missing["west"]
    command("silo", "pin", keys[0], *west)
    assert not train(federation).missing


def interrupt_after_the_sum(federation, online, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(UnlearningStrategy, "commit", lambda *_: 1 / 0)
        train(federation, Watched(federation, online))


def test_a_secure_round_that_is_tried_again_has_the_same_silos(federation, monkeypatch):
    interrupt_after_the_sum(federation, SILOS[:2], monkeypatch)
    with pytest.raises(FudwsError, match=r"(?s)'east' is offline.*would reveal their weights"):
        train(federation, Watched(federation, SILOS[1:]))
    assert "first try" in train(federation, quorum=1).missing["west"]
    assert not train(federation).missing


def test_a_secure_erasure_that_is_tried_again_need_not_wait(federation, monkeypatch):
    def forget(online, **choices):
        grid = Watched(federation, online)
        return operate(federation.workspace, "forget", grid, method="retrain", **choices)

    train(federation)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(UnlearningStrategy, "commit", lambda *_: 1 / 0)
        forget(SILOS, names="west")
    with pytest.raises(FudwsError, match=r"(?s)'east' is offline.*--allow-missing"):
        forget(SILOS[1:], names="west")
    history = forget(SILOS[1:], names="west", allow_missing=True).history
    assert history.forgotten["west"].verdict == "exact"


def test_one_silo_that_is_sent_another_model_spoils_the_secure_sum(federation):
    class Lying(Watched):
        def push_messages(self, messages):
            for message in messages:
                task, arrays = task_in(message), message.content["models"]
                if task.silo == "west" and task.sum_step and arrays:
                    weights = unpack(arrays["model"].data)
                    arrays["model"] = as_array(pack(self.change(weights)))
            super().push_messages(messages)

    (grid := Lying(federation)).change = lambda weights: weights | {"0.bias": weights["0.bias"] + 1}
    with pytest.raises(FudwsError, match="secure sum is damaged"):
        train(federation, grid)

    # A model that the silo holds comes as an empty patch, and its hash alone counts.
    train(federation)
    operate(federation.workspace, "prepare", Watched(federation), solo_only=True)
    twin = shutil.copytree(federation.root, federation.root.with_name("twin"))
    grid = Lying(federation)
    grid.change = lambda patch: patch or {"0.bias": torch.ones(32)}
    lied = operate(federation.workspace, "forget", grid, names="east", recovery_epochs=0.4)
    shutil.rmtree(federation.root)
    twin.rename(federation.root)
    grid = Watched(federation)
    honest = operate(federation.workspace, "forget", grid, names="east", recovery_epochs=0.4)
    assert lied.history.current.hash == honest.history.current.hash


def test_silos_refuse_a_second_secure_sum_that_the_coordinator_would_make(federation, monkeypatch):
    def ignore_the_first_try(task, reply):
        said = json.loads(reply.content["reply"]["json"])
        said.pop("opened", None)
        reply.content["reply"]["json"] = json.dumps(said)

    interrupt_after_the_sum(federation, SILOS, monkeypatch)
    grid = Watched(federation, SILOS[1:], meddle=ignore_the_first_try)
    with pytest.raises(FudwsError, match="opened before, with other silos"):
        train(federation, grid)
    assert not grid.at("unmask")
    grid = Watched(federation, lose={"east": "mask"})
    with pytest.raises(FudwsError, match="opened before, with other silos"):
        train(federation, grid)
    assert not grid.at("unmask")
    forgotten = operate(federation.workspace, "forget", Watched(federation), names="east")
    assert forgotten.history.forgotten["east"].verdict == "exact"


def test_a_silo_whose_training_diverges_leaves_the_secure_sum(federation, monkeypatch):
    def diverge(home, store, site):
        result, trained = train_job(home, store, site)
        trained.reply["0.bias"][0] += torch.nan if home.folder.name == "west" else 0
        return result, trained

    train_job = work.train_job
    monkeypatch.setattr(work, "train_job", diverge)
    assert "NaN or infinity in 0.bias" in train(federation).missing["west"]


@pytest.mark.parametrize("fault", ["short", "noise", "one bit", "share", "keys"])
def test_a_faulty_silo_cannot_spoil_the_model_of_a_secure_sum(federation, fault):
    def meddle(task, reply):
        said, arrays = json.loads(reply.content["reply"]["json"]), reply.content["models"]
        if task.silo != "east":
            return
        if fault == "keys" and "keys" in said:
            said["keys"]["for_masks"] = "1" * 64
        if fault == "share" and "shares" in said.get("sum", {}):
            said["sum"]["shares"]["west"] = "1" * 32
        if arrays:
            blob = arrays["0"].data
            flipped = bytes([blob[0] ^ 1]) + blob[1:]
            faults = {"short": blob[1:], "noise": blob[::-1], "one bit": flipped}
            arrays["0"] = Array("uint8", (1,), "safetensors", faults.get(fault, blob))
        reply.content["reply"]["json"] = json.dumps(said)

    if fault in ("short", "keys"):
        assert "malformed" in train(federation, Watched(federation, meddle=meddle)).missing["east"]
        return
    with pytest.raises(FudwsError, match="secure sum is damaged"):
        train(federation, Watched(federation, meddle=meddle))
    assert not rounds_in(federation.workspace)
