import shutil

import numpy as np
import pytest
from PIL import Image
from sites import Writer

from fudws_core.errors import FudwsError
from fudws_core.images import ImageProblems, describe
from fudws_core.images.silo import scan_silo
from fudws_core.images.withdrawn import withdraw_images, withdrawn_ids
from fudws_core.policy import Policy, SiloHome
from fudws_core.protocol import Blueprint

BLUEPRINT = Blueprint(model="small-cnn", classes=["a", "b"], image_size=8, norm="group")


def add(home, name, patient, seed, label="a"):
    values = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)
    Image.fromarray(values).save(home.images / name)
    with (home.images / "labels.csv").open("a") as table:
        table.write(f"{name},{label},{patient}\n")


def make_silo(folder, noise=0):
    home = SiloHome.create(folder, Policy(images="images"))
    home.images.mkdir()
    (home.images / "labels.csv").write_text("file,label,patient\n")
    for i in range(30):
        add(home, f"{i}.png", f"MRN-{i // 2}", i + (noise if i < 2 else 0), "ab"[i % 2])
    return home


def load(home):
    return scan_silo(home, BLUEPRINT).split(0)


def test_the_rest_is_the_same_whatever_the_patient_held(tmp_path):
    homes = make_silo(tmp_path / "real"), make_silo(tmp_path / "noise", noise=100)
    before = load(homes[0])
    load(homes[1])
    assert [withdraw_images(home, BLUEPRINT, ["mrn-0"]) for home in homes] == [2, 2]
    kept = ~np.isin(before.ids, withdrawn_ids(homes[0]))
    assert kept.sum() == 28
    for after in map(load, homes):
        for field in ("pixels", "labels", "ids", "groups", "held_out"):
            assert np.array_equal(getattr(after, field), getattr(before, field)[kept])


def test_the_state_keeps_neither_pixels_nor_the_id(tmp_path):
    home = make_silo(tmp_path)
    load(home)
    pixels = Image.open(home.images / "0.png").tobytes()

    def stored():
        return b"".join(path.read_bytes() for path in home.state.rglob("*") if path.is_file())

    assert pixels in stored()
    withdraw_images(home, BLUEPRINT, ["MRN-0"])
    assert pixels not in stored()
    assert not (home.pixels / "listing.npz").exists()
    assert b"mrn-0" not in stored().lower()


def test_copies_and_later_images_stay_out(tmp_path):
    home = make_silo(tmp_path)
    assert withdraw_images(home, BLUEPRINT, ["MRN-0"], ["4.png", home.images / "6.png"]) == 4
    add(home, "later.png", "MRN-0", 200)
    add(home, "copy.png", "MRN-9", 4)
    add(home, "new.png", "MRN-2", 201)
    shutil.rmtree(home.pixels)
    assert len(load(home).ids) == 27
    assert withdraw_images(home, BLUEPRINT, ["MRN-0"], ["4.png"]) == 0


@pytest.mark.parametrize(("patients", "files"), [(["MRN-99"], []), ([""], []), ([], ["no.png"])])
def test_an_unknown_name_changes_nothing(tmp_path, patients, files):
    home = make_silo(tmp_path)
    with pytest.raises(FudwsError, match="nothing was withdrawn"):
        withdraw_images(home, BLUEPRINT, ["MRN-0", *patients], files)
    assert withdraw_images(home, BLUEPRINT, ["MRN-0"], dry_run=True) == 2
    assert len(load(home).ids) == 30
    assert not len(withdrawn_ids(home))


def test_a_patient_does_not_return_under_an_id_from_a_new_source(tmp_path):
    home = SiloHome.create(tmp_path, Policy(images="images"))
    write = Writer(home.images)
    owners = {write.image(f"{'ab'[i % 2]}/patient_{i // 2}/{i}.png"): i // 2 for i in range(12)}
    withdraw_images(home, BLUEPRINT, ["patient_0"])
    owners[write.image("a/patient_0/later.png")] = 0
    assert len(load(home).ids) == 10

    write.table("who.csv", "file,mrn", [[name, f"M{owner}"] for name, owner in owners.items()])
    with pytest.raises(ImageProblems, match="than when a patient withdrew"):
        load(home)
    withdraw_images(home, BLUEPRINT, ["M0"])
    describe(home.images, home.images / "images.toml")
    assert len(load(home).ids) == 10
