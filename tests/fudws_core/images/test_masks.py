"""Masks as people save them, and sites as they lay them out."""

import numpy as np
import pytest
from PIL import Image, ImageFilter
from segmented import HEIGHT, WIDTH, draw_pair, save, write_site

import fudws
from fudws_core.errors import FudwsError
from fudws_core.images.listing import Resize
from fudws_core.images.load import scan_images
from fudws_core.images.mask_files import read_mask
from fudws_core.images.pairing import pair
from fudws_core.images.problems import ImageRefused

TWO, THREE = ["background", "lesion"], ["background", "cup", "disc"]
BINARY, BOTH = (draw_pair(np.random.default_rng(0), count)[1] for count in (2, 3))


def with_palette(indices, *colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


def painted(mask, *colours):
    return np.array(colours, np.uint8)[mask]


def read(tmp_path, saved, classes=TWO, name="mask.png", **named):
    save(saved, tmp_path / name)
    return read_mask(tmp_path / name, (WIDTH, HEIGHT), classes, named)


BINARY_FORMS = {
    "indices.png": BINARY,
    "white.png": BINARY * 255,
    "white.jpg": BINARY * 255,
    "white.gif": BINARY * 255,
    "one-bit.png": BINARY.astype(bool),
    "16-bit.png": BINARY.astype(np.uint16) * 65535,
    "16-bit-indices.tif": BINARY.astype(np.uint16),
    "float.tif": BINARY.astype(np.float32),
    "rgb.png": painted(BINARY, (0, 0, 0), (255, 255, 255)),
    "red.png": painted(BINARY, (0, 0, 0), (255, 0, 0)),
    "layer.png": painted(BINARY, (255, 255, 255, 0), (0, 200, 0, 255)),
    "faint-layer.png": painted(BINARY, (0, 0, 0, 0), (255, 0, 0, 100)),
    "black-on-nothing.png": painted(BINARY, (0, 0, 0, 0), (0, 0, 0, 255)),
    "faint-black.png": painted(BINARY, (0, 0, 0, 0), (0, 0, 0, 128)),
    "faint-on-black.png": painted(BINARY, (0, 0, 0, 255), (255, 0, 0, 100)),
    "no-alpha.png": painted(BINARY, (0, 0, 0, 0), (255, 255, 255, 0)),
    "white-background.png": with_palette(BINARY, (255, 255, 255), (200, 0, 0)),
    "palette.png": with_palette(BINARY, (0, 0, 0), (128, 0, 0)),
    "white-first.png": with_palette(1 - BINARY, (255, 255, 255), (0, 0, 0)),
    "red-first.png": with_palette(1 - BINARY, (255, 0, 0), (0, 0, 0)),
    "web-palette.png": Image.fromarray(BINARY * 255).convert("RGB").convert("P"),
}


@pytest.mark.parametrize("name", BINARY_FORMS)
def test_every_form_of_a_binary_mask_gives_the_same_classes(tmp_path, name):
    assert (read(tmp_path, BINARY_FORMS[name], name=name) == BINARY).all()


def test_soft_edges_are_cut_half_way(tmp_path):
    soft = Image.fromarray(BINARY * 255).filter(ImageFilter.GaussianBlur(1))
    assert (read(tmp_path, soft) != BINARY).sum() <= 4
    assert (read(tmp_path, soft, THREE, **{"255": "disc"}) != 2 * BINARY).sum() <= 4
    with pytest.raises(ImageRefused, match="JPEG changes small values"):
        read(tmp_path, BOTH, THREE, "mask.jpg")


def test_several_classes_come_from_indices_or_from_named_values(tmp_path):
    colours = (0, 0, 0), (255, 0, 0), (128, 128, 128)
    assert (read(tmp_path, BOTH, THREE) == BOTH).all()
    assert (read(tmp_path, with_palette(BOTH, *colours), THREE) == BOTH).all()
    assert (read(tmp_path, with_palette(2 * BINARY, *colours), THREE) == 2 * BINARY).all()
    named = {"#FF0000": "Cup", "#808080": "disc"}
    assert (read(tmp_path, painted(BOTH, *colours), THREE, **named) == BOTH).all()
    inverted = {"255": "background", "128": "cup", "0": "disc"}
    assert (read(tmp_path, painted(BOTH, 255, 128, 0), THREE, **inverted) == BOTH).all()


@pytest.mark.parametrize(
    ("mask", "classes", "named"),
    [
        (BOTH, TWO, "'2'"),
        (painted(BOTH, 0, 128, 255), TWO, "'128'"),
        (painted(BOTH, 0, 1, 255), TWO, "'1'"),
        (painted(BOTH, 0, 128, 255), THREE, "'128', '255'"),
        (np.maximum(BINARY * 255, np.eye(HEIGHT, WIDTH, dtype=np.uint8)), TWO, "'1'"),
        (with_palette(1 - BINARY, (255, 0, 0), (255, 255, 255)), TWO, "'255', '#ff0000'"),
        (with_palette(BINARY, (0, 0, 0), (0, 255, 0)), THREE, "'#00ff00'"),
        (BINARY * 255, THREE, "'255'"),
        (painted(BOTH, (0, 0, 0), (255, 0, 0), (0, 0, 255)), TWO, "'#0000ff', '#ff0000'"),
    ],
)
def test_a_value_that_could_mean_anything_is_named(tmp_path, mask, classes, named):
    with pytest.raises(ImageRefused) as refused:
        read(tmp_path, mask, classes)
    assert (refused.value.kind.name, refused.value.detail) == ("MASK_VALUE", named)


def check(folder, classes=TWO, **options):
    return fudws.check(folder, classes, task="segmentation", **options)


def scan(folder, cache, classes=TWO):
    return scan_images(folder, cache, classes, Resize(16, task="segmentation")).split(0)


LAYOUTS = {
    "folders": ("images/{}.png", "masks/{}.png"),
    "suffix": ("images/{}.png", "masks/{}_segmentation.png"),
    "any suffix": ("img/{}.png", "GT/{}_1stHO.png"),
    "one folder": ("{}.png", "{}_mask.png"),
    "prefix": ("image_{}.png", "mask_{}.png"),
    "nnU-Net": ("imagesTr/{}_0000.png", "labelsTr/{}.png"),
    "DRIVE": ("training/images/{}_training.tif", "training/1st_manual/{}_manual1.gif"),
    "by case": ("{}/image.png", "{}/mask.png"),
    "any name": ("{}/ct.png", "{}/mask.png"),
    "numbered": ("{}_image_2.png", "{}_mask_2.png"),
    "regions": ("images/{}_roi2.png", "masks/{}_roi2.png"),
    "FIVES": ("train/Original/{}.png", "train/Ground truth/{}.png"),
    "CamVid": ("train/{}.png", "trainannot/{}.png"),
    "QuPath": ("{}.png", "{}-labelled.png"),
    "wrapped": ("Lesion Segmentation/Images/{}.bmp", "Lesion Segmentation/Labels/{}.PNG"),
    "challenge": ("ISIC_Training_Input/{}.png", "ISIC_Training_GroundTruth/{}_segmentation.png"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_pairs_also_when_described(tmp_path, layout):
    clean = scan(write_site(tmp_path / "clean", count=12), tmp_path / "a")
    site = write_site(tmp_path / "site", 0, 12, *LAYOUTS[layout])
    for cache in "bc":
        found = scan(site, tmp_path / cache)
        assert (found.pixels == clean.pixels).all() and (found.masks == clean.masks).all()
        if cache == "b":
            assert not check(site, describe_in=site / "images.toml").problems


def test_a_given_split_is_kept_and_test_images_without_masks_are_left_out(tmp_path):
    write_site(tmp_path / "a", 0, 6, "train/images/{}.png", "train/masks/{}.png")
    write_site(tmp_path / "a", 1, 4, "val/images/{}.png", "val/masks/{}.png")
    write_site(tmp_path / "b", 0, 6, *LAYOUTS["nnU-Net"])
    write_site(tmp_path / "b", 1, 4, "imagesTs/new{}_0000.png", "labelsTs/new{}.png")
    for site in "ab":
        found = check(tmp_path / site)
        assert (found.images, found.held_out, found.problems) == (10, 4, [])
    for mask in (tmp_path / "b" / "labelsTs").iterdir():
        mask.unlink()
    found = check(tmp_path / "b")
    assert (found.images, found.problems, sum(found.left_out.values())) == (6, [], 4)


def test_patients_come_from_a_table_whatever_else_it_holds(tmp_path):
    rows = [f"scan{n},P{n // 2},{'nv|mel' if n else ''}" for n in range(12)]
    write_site(tmp_path, count=12).joinpath("meta.csv").write_text(
        "\n".join(["image_id,patient_id,label", *rows])
    )
    found = check(tmp_path)
    assert (found.patients, found.problems) == (6, [])
    assert found.classes == {"background": 12, "lesion": 12}


def test_each_fault_is_a_named_problem(tmp_path):
    masks = write_site(tmp_path) / "masks"
    (masks / "scan0.png").rename(masks / "other.png")
    save(BINARY[:-1], masks / "scan1.png")
    save(BOTH, masks / "scan2.png")
    save(BINARY, masks / "scan3_mask_1.png")
    (masks / "scan4.png").write_text("broken")
    found = check(tmp_path)
    assert {problem.file: problem.kind.name for problem in found.problems} == {
        "masks/other.png": "NO_IMAGE",
        "images/scan0.png": "NO_MASK",
        "masks/scan1.png": "MASK_SIZE",
        "masks/scan2.png": "MASK_VALUE",
        "images/scan3.png": "TWO_MASKS",
        "masks/scan4.png": "UNREADABLE",
    }
    (tmp_path / "images.toml").write_text('mask-values = { "1" = "lesoin", "red" = "lesion" }')
    assert [problem.kind.name for problem in check(tmp_path).problems] == ["DESCRIPTION"] * 2
    with pytest.raises(FudwsError, match="--classes background,NAME"):
        check(tmp_path, None)


def test_a_corrected_mask_reaches_the_cache_and_its_image_keeps_its_id(tmp_path):
    site, cache = write_site(tmp_path / "site"), tmp_path / "cache"
    before = scan(site, cache)
    save(0 * BINARY, site / "masks" / "scan0.png")
    after = scan(site, cache)
    changed = before.labels != after.labels
    assert (before.ids == after.ids).all() and changed.sum() == 1
    assert before.masks[changed].any() and not after.masks[changed].any()
    (site / "images.toml").write_text('mask-values = { "0" = "lesion", "1" = "background" }')
    assert scan(site, cache).masks[changed].all()


def test_the_preview_tints_what_the_masks_mark(tmp_path):
    site = write_site(tmp_path / "site")
    check(site, preview=tmp_path / "marked.png")
    for mask in (site / "masks").iterdir():
        save(0 * BINARY, mask)
    check(site, preview=tmp_path / "empty.png")
    marked, empty = (
        np.asarray(Image.open(tmp_path / f"{n}.png"), int) for n in ("marked", "empty")
    )
    assert 0.05 < ((marked - empty)[30:, :, 1] > 50).mean() < 0.15


def test_copies_of_an_image_keep_their_own_masks_and_stay_on_one_side(tmp_path):
    site = write_site(tmp_path / "site", count=1)
    save(Image.open(site / "images" / "scan0.png"), site / "images" / "again.png")
    save(0 * BINARY, site / "masks" / "again.png")
    found = scan(site, tmp_path / "cache")
    assert sorted(found.masks.any((1, 2))) == [False, True] and len(set(found.groups)) == 1


def pairs_of(*names):
    masks = [name for name in names if "masks/" in name]
    return {image: own[0] for image, own in pair({*names} - {*masks}, masks).items()}


def test_no_image_gets_another_s_mask():
    val = {"val/images/1.png": "val/masks/1.png"}
    assert pairs_of(*val, *val.values(), "test/images/1.png") == val
    train = {"images/train_1.png": "masks/train_1.png"}
    assert pairs_of(*train, *train.values(), "images/test_1.png") == train
    assert not pairs_of("images/test_1.png", "masks/train_1.png")
    assert not pairs_of("p1/images/2.png", "p2/images/1.png", "p2/masks/2.png")
    assert not pairs_of("images/scan_1.png", "masks/scan_1_2.png")
    assert not pairs_of("images/a.png", "images/a.jpg", "masks/a.png")


def test_a_description_of_mask_values_alone_keeps_the_patients_and_the_split(tmp_path):
    for number in range(8):
        side = "Ts" if number > 5 else "Tr"
        name = f"patient{number}_{{}}"
        write_site(tmp_path, number, 2, f"images{side}/{name}_0000.png", f"labels{side}/{name}.png")
    for _ in range(2):
        found = check(tmp_path)
        assert (found.patients, found.held_out, found.problems) == (8, 4, [])
        (tmp_path / "images.toml").write_text('mask-values = { "1" = "lesion" }')


def test_a_second_kind_of_mask_is_a_question_that_the_description_settles(tmp_path):
    write_site(tmp_path, mask="1st_manual/{}_manual1.png")
    write_site(tmp_path, mask="mask/{}_mask.png")
    write_site(tmp_path, mask="images/{}_superpixels.png")
    assert [problem.kind.name for problem in check(tmp_path).problems] == ["UNCLEAR"]
    (tmp_path / "images.toml").write_text('leave-out = ["mask", "images/scan0.png"]')
    found = check(tmp_path)
    assert (found.images, found.problems) == (5, [])
