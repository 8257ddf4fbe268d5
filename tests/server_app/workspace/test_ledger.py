import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fudws_core.errors import FudwsError
from fudws_core.protocol import Blueprint
from server_app.workspace import events
from server_app.workspace.ledger import Ledger

BLUEPRINT = Blueprint(model="small-cnn", classes=["a", "b"], image_size=8, norm="group")
CREATED = events.Created(blueprint=BLUEPRINT, origin="0", fixed={}, deployed=False)
TEXTS = st.lists(st.text(max_size=20), min_size=1, max_size=4)


def write(path, all_events):
    ledger = Ledger(path)
    for event in all_events:
        ledger.append(event)
        ledger.read_new()
    return path.read_bytes()


def notes(texts):
    return [CREATED, *(events.Note(track="main", text=text) for text in texts)]


@given(TEXTS, st.data())
def test_a_ledger_cut_anywhere_keeps_its_whole_lines_and_can_be_appended_to(texts, data):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "ledger"
        content = write(path, notes(texts))
        kept = content[: data.draw(st.integers(content.index(b"\n") + 1, len(content)))]
        path.write_bytes(kept)
        ledger = Ledger(path)
        ledger.read_new()
        ledger.append(events.Planned(rounds=7))
        expected = [*notes(texts)[: kept.count(b"\n")], events.Planned(rounds=7)]
        assert [entry.event for entry in Ledger(path).read_new()] == expected


@pytest.mark.parametrize(
    "tamper",
    [
        lambda lines: [lines[0], lines[1].replace(b"one", b"two"), *lines[2:]],
        lambda lines: [*lines[:-1], lines[-1].replace(b"three", b"four")],
        lambda lines: [lines[0], *lines[2:]],
        lambda lines: [lines[0], lines[2], lines[1], lines[3]],
        lambda lines: [*lines, b"[]\n"],
    ],
)
def test_a_changed_ledger_is_refused(tmp_path, tamper):
    path = tmp_path / "ledger"
    lines = write(path, notes(["one", "two", "three"])).splitlines(keepends=True)
    path.write_bytes(b"".join(tamper(lines)))
    with pytest.raises(FudwsError, match="hash chain"):
        Ledger(path).read_new()


def test_a_newer_format_is_refused_by_name(tmp_path):
    with pytest.raises(FudwsError, match="newer fudws"):
        write(tmp_path / "ledger", [CREATED.model_copy(update={"format": events.FORMAT + 1})])
