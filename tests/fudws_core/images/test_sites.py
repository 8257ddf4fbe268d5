"""Every site is read rightly, or its user is told what is unclear."""

import numpy as np
import pytest
from federations import SHARED_DATA
from sites import SITES, Writer

from fudws_core.images import (
    ImageProblems,
    class_names,
    describe,
    load_images,
    read_image,
    survey,
)


def figures(found, expected):
    keys = {"images", "classes", "patients", "held_out"} & expected.keys()
    return {key: getattr(found, key) for key in keys}, {key: expected[key] for key in keys}


@pytest.mark.parametrize("name", SITES)
def test_site(tmp_path, name):
    folder = tmp_path / "site"
    expected = SITES[name](Writer(folder))
    found = survey(folder)
    if "tell" in expected:
        told = "\n".join(map(str, found.problems))
        assert [words for words in expected["tell"] if words not in told] == []
        return
    assert found.problems == []
    read, right = figures(found, expected)
    assert read == right
    for first, second in expected.get("alike", []):
        difference = read_image(folder / first, 32).astype(int) - read_image(folder / second, 32)
        assert np.abs(difference).mean() < 1
    for file, contrast in expected.get("min_contrast", {}).items():
        assert np.ptp(read_image(folder / file, 32)) >= contrast

    # Training reads what `check` does, and so does the description that `check` writes.
    images = load_images(folder, tmp_path / "cache", class_names(folder), 4, 0)
    assert images.ids.tolist() == found.ids.tolist()
    assert (len(set(images.groups)), images.held_out.sum()) == (found.patients, found.held_out)
    describe(folder, folder / "images.toml")
    assert survey(folder).model_dump() == found.model_dump()


@pytest.mark.parametrize("name", ["chexpert", "herlev_masks_with_an_odd_ending", "table_cut_short"])
def test_training_refuses_what_check_doubts(tmp_path, name):
    SITES[name](Writer(tmp_path / "site"))
    with pytest.raises(ImageProblems):
        load_images(tmp_path / "site", tmp_path / "cache", ["benign", "malignant", "1", "-1"], 4, 0)


def test_a_federation_does_not_take_people_for_its_classes(tmp_path):
    SITES["dicom_folders_named_after_people"](Writer(tmp_path))
    with pytest.raises(ImageProblems, match="just one patient"):
        class_names(tmp_path)


@pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="needs the public data sets")
def test_ham10000_is_split_by_lesion():
    found = survey(SHARED_DATA / "ham10000" / "vienna_dias")
    assert (found.images, found.patients, found.problems) == (439, 278, [])
    assert found.classes == {"bcc": 5, "bkl": 10, "df": 4, "mel": 67, "nv": 350, "vasc": 3}
