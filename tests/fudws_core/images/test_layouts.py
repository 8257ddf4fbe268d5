"""Folders, manifests and .npz files; classes and domains; `fudws check`."""

import json
import os
import tracemalloc

import numpy as np
import pytest
import typer
from federations import SHARED_DATA
from PIL import Image
from typer.testing import CliRunner

from fudws.cli.check import check
from fudws_core.errors import FudwsError
from fudws_core.images import (
    ImageProblems,
    class_names,
    find_domains,
    image_files,
    load_images,
    merge_classes,
    read_image,
    survey,
)

CLASSES = ["cat", "dog"]


@pytest.fixture
def silo(tmp_path):
    return tmp_path / "silo"


def fill(folder, *names):
    """The n-th file is a flat image of brightness n, so that a test can tell the rows apart."""
    for shade, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (6, 4), shade).save(folder / name, format="PNG")
    return folder


def load(source, classes=CLASSES):
    return load_images(source, source.parent / "cache", classes, 4, 0)


def by_shade(images, column):
    return column[np.argsort(images.pixels[:, 0, 0, 0])].tolist()


def problems(source, classes=CLASSES):
    return {p.file: p.problem.partition(":")[0] for p in survey(source, classes).problems}


def run_check(*arguments):
    app = typer.Typer()
    app.command()(check)
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def test_classes_are_matched_by_name(silo):
    fill(silo, "10/a.png", "2/visit/1/a.png", "CAFE\u0301/a.png")
    images = load(silo, ["café", "absent", "2", "10"])
    assert by_shade(images, images.labels) == [3, 2, 0]
    assert not images.split_given


def test_merge_classes():
    lists = [["Dog", "10", "grade 10", "cafe\u0301"], ["dog", "2", "Grade 9", "café"]]
    assert merge_classes(lists) == ["2", "10", "café", "dog", "Grade 9", "grade 10"]
    assert merge_classes(reversed(lists)) == merge_classes(lists)


def test_clutter_does_no_harm(silo):
    fill(silo, "cat/a.png", "cat/._a.png", ".trash/b.png", "__MACOSX/cat/a.png")
    for name in ("cat/Thumbs.db", "cat/.DS_Store", "cat/notes.txt", "LICENSE"):
        (silo / name).write_text("not an image")
    (silo / "ages.csv").write_text("file,age\na.png,3\n")
    (silo / "empty").mkdir()
    found = survey(silo)
    assert (found.classes, found.problems, class_names(silo)) == ({"cat": 1}, [], ["cat"])
    assert sorted(found.ignored) == ["LICENSE", "ages.csv", "cat/notes.txt"]


def test_links_are_followed_but_not_in_circles(silo, tmp_path):
    fill(silo, "cat/a.png")
    (silo / "dog").symlink_to(fill(tmp_path / "elsewhere", "a.png"))
    (silo / "cat" / "loop").symlink_to(silo)
    assert survey(silo).classes == {"cat": 1, "dog": 1}


def test_train_and_test_folders(silo):
    fill(silo, "Train/cat/a.png", "Train/dog/a.png", "test/dog/a.png", "val/cat/a.png")
    images = load(silo)
    assert images.split_given
    assert by_shade(images, images.held_out) == [False, False, True, True]
    assert by_shade(images, images.labels) == [0, 1, 1, 0]
    fill(silo, "extra/cat/a.png", "test/b.png")
    assert problems(silo) == {
        "extra/cat/a.png": "neither train nor test",
        "test/b.png": "image without a class",
    }


def test_a_train_folder_alone_gives_no_split(silo):
    assert not load(fill(silo, "train/cat/a.png", "train/dog/a.png")).split_given


def test_a_class_may_be_called_train(silo):
    assert class_names(fill(silo, "train/x/a.png", "bus/a.png")) == ["bus", "train"]


def test_every_problem_at_once_and_no_name_in_public(silo):
    fill(silo, "cat/a.png", "Meier Anna/a.png", "Meier Anna/b.png", "Meier.png")
    (silo / "cat/Meier.jpg").write_text("damaged")
    (silo / "cat/Meier.link").symlink_to("nowhere")
    os.mkfifo(silo / "cat/Meier.pipe")
    assert problems(silo) == {
        "Meier Anna/a.png": "unknown class",
        "Meier.png": "image without a class",
        "cat/Meier.jpg": "unreadable image",
        "cat/Meier.link": "missing or not accessible",
        "cat/Meier.pipe": "unreadable image",
    }
    with pytest.raises(ImageProblems) as raised:
        load(silo)
    assert all(name in str(raised.value) for name in [*problems(silo), "'Meier Anna'"])
    assert "unknown class (1), unreadable image (2)" in raised.value.public
    assert "meier" not in raised.value.public.lower()


def test_missing_and_empty_sources(silo):
    with pytest.raises(ImageProblems, match="missing"):
        load(silo)
    silo.mkdir()
    with pytest.raises(ImageProblems, match="no images"):
        class_names(silo)


@pytest.mark.parametrize(
    "text",
    [
        "file,label,patient\nx/a.png,cat,7\nx/b.png,dog,7\n",
        "\ufeffFILE;Label;Patient ID\r\nx\\a.png;Cat;7\r\n\r\n;;\r\n.\\x\\b.png;dog;7\r\n",
        "Study 4; file, please;;\n;;\npatient_id;class;path\n7;cat;x/a.png\n7 ; dog ; x/b.png",
        'file\tnote\tlabel\tpatient\n"x/a.png"\t"two\nlines"\tcat\t7\nx/b.png\t\tdog\t7\n',
        'sep=,\nfile, label, patient, split\nx/a.png, "cat", 7,\nx/b.png, dog, 7\n',
    ],
)
def test_manifests_as_spreadsheets_save_them(silo, text):
    fill(silo, "x/a.png", "x/b.png", "x/unlisted.png")
    (silo / "Study.CSV").write_bytes(text.encode())
    for source in (silo, silo / "Study.CSV"):
        images = load_images(source, silo.parent / "cache", CLASSES, 4, 0)
        assert by_shade(images, images.labels) == [0, 1]
        assert len(set(images.groups)) == 1 and not images.split_given


def test_faulty_manifest_rows(silo):
    fill(silo, "a.png", "b.png", "c.png", "d.png", "e.png")
    rows = "a.png,cat,7,train a.png,dog,7,train b.png,dog,7,TEST c.png,,8,train d.png,cat,9,"
    rows += " gone.png,cat,9,test ,cat,9,test d.png,cat,9,train,more e.png,cat,7,train"
    (silo / "m.csv").write_text("\n".join(["file,label,patient,split", *rows.split()]))
    assert problems(silo) == {
        "a.png (m.csv, line 3)": "listed with two labels",
        "b.png": "one patient or image in both train and test",
        "c.png (m.csv, line 5)": "row without a label",
        "d.png (m.csv, line 6)": "neither train nor test",
        "gone.png (m.csv, line 7)": "listed, but missing",
        "(m.csv, line 8)": "faulty table",
        "d.png (m.csv, line 9)": "faulty table",
    }


@pytest.mark.parametrize(
    "content",
    [
        "file,label\na.png,кот".encode("cp1251"),
        "file,label\na.png,złośliwy".encode("cp1250"),
        "file,label\na.png,良性".encode("gbk"),
        "file,label\na.png,cat".encode("utf-16-le"),
    ],
)
def test_a_table_in_an_unknown_encoding_is_refused(silo, content):
    (fill(silo, "cat/a.png") / "labels.csv").write_bytes(content)
    with pytest.raises(ImageProblems, match="not UTF-8"):
        load(silo)


def test_two_tables_must_agree(silo):
    for name in ("a.csv", "b.csv"):
        (fill(silo, "a.png") / name).write_text("file,label\na.png,cat")
    assert len(load(silo).ids) == 1
    (silo / "b.csv").write_text("file,label\na.png,dog")
    with pytest.raises(ImageProblems, match="b.csv.*two labels.*a.csv"):
        load(silo)


SHADES = np.ones((3, 6, 5, 3), np.uint8) * np.array([100, 150, 200], np.uint8).reshape(3, 1, 1, 1)
ARRAYS = {"images": SHADES, "labels": [0, 1, 0], "classes": ["Dog", "cat"]}


@pytest.mark.parametrize(
    "pixels",
    [
        SHADES,
        SHADES[..., 0],
        SHADES[..., :1],
        SHADES.transpose(0, 3, 1, 2),
        np.asfortranarray(SHADES),
        SHADES / 255,
        SHADES.astype(np.uint16) * 257,
    ],
)
def test_npz(silo, pixels):
    silo.mkdir()
    np.savez_compressed(silo / "a.npz", **ARRAYS | {"images": pixels, "test": [False, False, True]})
    images = load(silo)
    assert by_shade(images, images.pixels[:, 3, 3, 2]) == [100, 150, 200]
    assert by_shade(images, images.labels) == [1, 0, 1]
    assert by_shade(images, images.held_out) == [False, False, True]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": [0, 1]}, "3 images, but"),
        ({"labels": [0, 1, -1]}, "from 0 to 1"),
        ({"labels": None}, "no array called labels"),
        ({"classes": np.array(CLASSES, object)}, "Object arrays"),
        ({"images": SHADES.astype(object)}, "type object"),
        ({"images": np.zeros((3, 8, 8, 8))}, "volume"),
        ({"test": [2, 0, 1]}, "one boolean per image"),
        ({"test": [True] * 3}, "no training images"),
    ],
)
def test_faulty_npz(tmp_path, change, message):
    np.savez(tmp_path / "a.npz", **{k: v for k, v in (ARRAYS | change).items() if v is not None})
    with pytest.raises(ImageProblems, match=message):
        load(tmp_path / "a.npz")


def test_damaged_npz(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, **ARRAYS | {"images": SHADES.repeat(500, axis=1)})
    whole = path.read_bytes()
    for damaged in (whole[:-200], whole.replace(b"\xc8\xc8\xc8", b"\xc8\0\xc8", 1)):
        path.write_bytes(damaged)
        assert list(problems(path).values()) == ["faulty .npz file"]


def test_find_domains(tmp_path):
    fill(tmp_path, "north/cat/a.png", ".git/cat/a.png", "cover.png")
    np.savez(tmp_path / "south.npz", **ARRAYS)
    (tmp_path / "empty" / "cat").mkdir(parents=True)
    assert find_domains(tmp_path) == {"north": tmp_path / "north", "south": tmp_path / "south.npz"}
    for folder, message in (("north", "single domain"), ("empty", "no domains"), ("x", "Cannot")):
        with pytest.raises(FudwsError, match=message):
            find_domains(tmp_path / folder)
    fill(tmp_path, "South/cat/a.png")
    with pytest.raises(FudwsError, match="same domain"):
        find_domains(tmp_path)


@pytest.mark.parametrize("name", ["list.csv", "list.tsv"])
def test_a_domain_may_hold_only_a_manifest(tmp_path, name):
    fill(tmp_path, "north/cat/a.png", ".store/a.png")
    (tmp_path / "south").mkdir()
    (tmp_path / "south" / name).write_text("file\tlabel\n../.store/a.png\tdog\n")
    assert class_names(find_domains(tmp_path)["south"]) == ["dog"]


def test_image_files(silo):
    fill(silo, "b/IM1", "b/.hidden.png", "b/notes.txt", "a.png")
    assert image_files([silo / "b", silo / "a.png"]) == [silo / "b/IM1", silo / "a.png"]
    with pytest.raises(FudwsError, match="absent: missing"):
        image_files([silo / "absent"])


def test_predict_and_check_see_what_training_sees(silo):
    (silo / "cat").mkdir(parents=True)
    noise = np.random.default_rng(0).integers(0, 256, (90, 70, 3), np.uint8)
    Image.fromarray(noise).save(silo / "cat/a.jpg")
    images = load(silo)
    assert (images.pixels[0] == read_image(silo / "cat/a.jpg", 4)).all()
    assert survey(silo).ids.tolist() == images.ids.tolist()


def test_check_prints_json_only(silo):
    fill(silo, "cat/a.png", os.fsdecode(b"dog/\xe4.png"), "notes.txt")
    result = run_check(silo, "--json")
    assert json.loads(result.stdout) == {
        "images": 2,
        "classes": {"cat": 1, "dog": 1},
        "patients": 2,
        "held_out": load(silo).held_out.sum(),
        "problems": [],
    }
    assert result.exit_code == 0 and "notes.txt" in result.stderr
    result = run_check(silo, "--json", "--classes", "cat, dogs")
    [problem] = json.loads(result.stdout)["problems"]
    assert list(problem) == ["file", "problem", "remedy"]
    assert result.exit_code == 1 and "Did you mean 'dogs'?" in problem["problem"]


def test_check_prints_names_as_they_are(silo):
    (fill(silo, "[red]/a.png") / "[red]/[b]:smile:\x1b.png").touch()
    result = run_check(silo)
    assert result.exit_code == 1
    assert "│ [red]" in result.stdout and r"[red]/[b]:smile:\x1b.png: unreadable" in result.stdout


@pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="needs the public data sets")
@pytest.mark.parametrize(
    ("data", "domain", "count", "groups"),
    [
        ("office_caltech10", "amazon", 958, 933),
        ("pacs", "photo", 1670, 1670),
        ("digits", "usps", 7500, 7500),
    ],
)
def test_public_data(tmp_path, data, domain, count, groups):
    source = find_domains(SHARED_DATA / data)[domain]
    images = load_images(source, tmp_path, class_names(source), 16, 0)
    assert (len(images.ids), len(set(images.groups))) == (count, groups)
    assert 0.17 < images.held_out.mean() < 0.23


def test_a_fortran_ordered_archive_is_read_in_parts_too(tmp_path, monkeypatch):
    images = np.random.default_rng(0).integers(0, 256, (403, 100, 90, 3), np.uint8)
    for order in "CF":
        arrays = {"images": np.array(images, order=order), "labels": np.arange(403) % 2}
        np.savez(tmp_path / f"{order}.npz", **arrays, classes=["a", "b"])
    expected = load_images(str(tmp_path / "C.npz"), str(tmp_path / "c"), ["a", "b"], 4, 0)
    for name in ("PASS_BYTES", "READ_BYTES"):
        monkeypatch.setattr(f"fudws_core.images.archive.{name}", 2**20, raising=False)
    tracemalloc.start()
    found = load_images(tmp_path / "F.npz", tmp_path / "f", ["a", "b"], 4, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.8 * images.nbytes and np.array_equal(found.ids, expected.ids)
