"""Written descriptions, grey rules, and what `check` and `init` show."""

import numpy as np
import pytest
from federations import command
from PIL import Image
from sites import SITES, Writer
from sites.writer import TWO, alternating, noise, ramp

from fudws_core.errors import FudwsError
from fudws_core.exported import load_export
from fudws_core.images import load_images, read_image, survey
from fudws_core.images.listing import fingerprint
from fudws_core.prediction import read_batches

pytestmark = pytest.mark.usefixtures("commands_in_this_process")


def described(tmp_path, site, text):
    SITES[site](Writer(tmp_path))
    (tmp_path / "images.toml").write_text(text)
    return survey(tmp_path)


def table(file, image, more):
    return f'\n[[tables]]\nfile = "{file}"\nimage = "{image}"\n{more}\n'


@pytest.mark.parametrize(
    ("site", "text", "classes", "patients", "held_out"),
    [
        ("side_and_class_in_one_name", 'paths = "{split}_{label}/*"', (6, 6), 12, 4),
        ("class_only_in_the_file_name", 'paths = ["**/CHNCXR_*_{label}.png"]', (6, 6), 12, None),
        ("patients_by_name_below_classes", 'paths = ["{label}/{patient}/*"]', (6, 6), 6, None),
        (
            "leukaemia_folds_of_classes",
            'paths = ["*/{split}/{label}/*"]\nheld-out = ["fold_1"]',
            (6, 6),
            12,
            4,
        ),
        (
            "pandas_index_folds_and_decimal_labels",
            "held-out = [0]" + table("folds.csv", "filepath", 'label = "target"\nsplit = "kfold"'),
            (8, 4),
            12,
            4,
        ),
        (
            "findings_joined_by_bars",
            'leave-out-labels = ["*|*"]' + table("labels.csv", "file", 'label = "LABEL"'),
            (4, 4),
            8,
            None,
        ),
        (
            "chexpert",
            'paths = ["{split}/{patient}/**"]\nleave-out-labels = [""]'
            + table("train.csv", "Path", 'label = "Edema"')
            + table("valid.csv", "Path", 'label = "Edema"'),
            (5, 3),
            6,
            3,
        ),
        (
            "odir_two_eyes_in_a_row",
            table("data.xlsx", "Left-Fundus", 'label = ["N", "D"]\npatient = "ID"')
            + table("data.xlsx", "Right-Fundus", 'label = ["N", "D"]\npatient = "ID"'),
            (6, 6),
            6,
            None,
        ),
    ],
)
def test_a_description_settles_a_doubt(tmp_path, site, text, classes, patients, held_out):
    found = described(tmp_path, site, text)
    assert (found.problems, tuple(found.classes.values()), found.patients) == (
        [],
        classes,
        patients,
    )
    assert held_out in (None, found.held_out)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("paths = [", "not valid TOML"),
        ("leaveout = []", "Did you mean 'leave-out'"),
        ('paths = ["{class}/*"]', "{class} is unknown"),
        ('grey = "9..1"', "black and white"),
        ("", "image without a class"),
        (table("skin_metadata.csv", "image_id", 'lable = "dx"'), "Did you mean 'label'"),
        (table("skin_metadata.csv", "image_id", 'label = "diagnosis"'), "no column 'diagnosis'"),
        (table("absent.csv", "image_id", ""), "absent.csv: faulty table: it cannot be read"),
        ("held-out = 1" + table("skin_metadata.csv", "image_id", 'label = "dx"'), "split values"),
    ],
)
def test_faulty_descriptions(tmp_path, text, message):
    assert message in str(described(tmp_path, "ham10000", text).problems[0])


def test_check_writes_a_description_with_its_doubts_and_never_overwrites_one(tmp_path):
    SITES["idrid_two_gradings"](Writer(site := tmp_path / "site"))
    assert "--describe" in command("check", site, "--describe", tmp_path / "a.toml", code=1)
    assert "TO DECIDE" in (tmp_path / "a.toml").read_text()
    assert survey(tmp_path / "a.toml").classes == {"0": 3, "1": 3, "2": 3, "3": 3}
    with pytest.raises(FudwsError, match="exists already"):
        command("check", site, "--describe", tmp_path / "a.toml")


def test_the_preview_has_a_row_for_each_class(tmp_path):
    for i, label in alternating(4):
        shade = 40 + i if label == "benign" else 200 + i
        Writer(tmp_path).image(f"site/{label}/{i}.png", np.full((8, 8), shade, "u1"))
    survey(tmp_path / "site", preview=tmp_path / "sheet.png")
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"))[..., 0]
    rows = [set(sheet[len(sheet) * part // 8]) - {255} for part in (2, 6)]
    assert rows == [{40, 42}, {201, 203}]


def test_a_grey_rule_changes_pixels_but_no_id_or_side(tmp_path):
    site, write = tmp_path / "site", Writer(tmp_path / "site")
    for i, label in alternating():
        write.image(f"{label}/{i}.png", noise(str(i), 4096 if i else 1000).astype("u2"))
    assert 'grey = "0..4095"' in " ".join(survey(site).reading)
    before = load_images(site, tmp_path / "cache", TWO, 16, 0)
    assert before.pixels.max(axis=(1, 2, 3)).min() > 240
    write.text("images.toml", ['paths = ["{label}/*"]', 'grey = "0..4095"'])
    after = load_images(site, tmp_path / "cache", TWO, 16, 0)
    assert 55 < after.pixels.max(axis=(1, 2, 3)).min() < 64
    assert after.pixel_rule != before.pixel_rule
    assert (after.ids == before.ids).all() and (after.held_out == before.held_out).all()


def test_given_limits_go_before_a_window_and_know_the_ct_offset(tmp_path):
    write, values = Writer(tmp_path), ramp(-1000, 1000)
    write.dicom("a", "P", values=values.astype("i2"), bits=16, WindowCenter=500, WindowWidth=50)
    write.image("b.png", (values + 32768).astype("u2"))
    for name in ("a", "b.png"):
        shown = read_image(tmp_path / name, 32, grey="-160..240")[..., 0]
        assert np.abs(shown - np.clip((values + 160) * 255 / 400, 0, 255)).max() <= 0.51


def test_an_image_cut_short_is_no_report(tmp_path):
    SITES["pacs_disc_with_reports_and_a_viewer"](Writer(tmp_path))
    assert list(survey(tmp_path).left_out.values()) == [2]
    cut = tmp_path / "benign/DICOM/PA0/ST0/SE0/IM0"
    cut.write_bytes(cut.read_bytes().partition(b"\x28\x00\x02\x00")[0])
    assert ["lost its pixels" in problem.problem for problem in survey(tmp_path).problems] == [True]


def test_a_silo_of_release_0_1_0_keeps_its_ids_and_its_split(tmp_path):
    """That release saw no patients in folders, and scaled by the brightest pixel."""
    write, ids = Writer(tmp_path / "site"), []
    for i, label in alternating(run=6):
        values = noise(str(i), 2400, (32, 32)).astype("u2")
        values[0, 0] = 4200
        write.image(f"{label}/patient_{i // 3}/{i}.png", values)
        shown = (values.astype("f4") * (255 / 16383)).round().astype("u1")
        ids.append(fingerprint(b"(32, 32)", np.dstack([shown] * 3).tobytes()))
    (cache := tmp_path / "cache").mkdir()
    sides = {"held_out": ids[::3], "training": [*ids[1::3], *ids[2::3]]}
    np.savez(cache / "split.npz", format=1, **{k: np.array(v, "u8") for k, v in sides.items()})
    for _ in range(2):
        images = load_images(write.folder, cache, TWO, 8, 0)
        assert set(images.ids[images.held_out].tolist()) == set(sides["held_out"])
        assert not set(images.groups[images.held_out]) & set(images.groups[~images.held_out])


def test_init_shows_the_sites_and_the_export_carries_their_grey_rule(tmp_path):
    for site in ("north", "south"):
        write = Writer(tmp_path / "data" / site)
        for i, label in alternating(9):
            write.image(f"{label}/{i}.png", noise(site + str(i), 900).astype("u2"))
        write.text("images.toml", ['paths = ["{label}/*"]', 'grey = "0..4095"'])
    workspace, export = tmp_path / "ws", tmp_path / "model.safetensors"
    shown = command("init", workspace, "--data", tmp_path / "data", "--image-size", 16)
    assert "│ benign │ 5 │ 5 │" in " ".join(shown.split())
    command("train", workspace, "--rounds", 1)
    command("export", workspace, export)
    elsewhere = Writer(tmp_path).image("new.png", np.full((16, 16), 900, "u2"))
    [(batch, _)] = read_batches([tmp_path / elsewhere], load_export(export)[1].blueprint)
    assert batch.unique().tolist() == [56]


def test_init_refuses_sites_whose_folder_names_would_be_the_classes(tmp_path):
    for site in ("north", "south"):
        for i in range(10):
            Writer(tmp_path).image(f"data/{site}/{site}_fundus/{i}.png")
    with pytest.raises(FudwsError, match="which no other site has"):
        command("init", tmp_path / "ws", "--data", tmp_path / "data")
