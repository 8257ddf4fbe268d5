import numpy as np
import pytest
from federations import SHARED_DATA
from PIL import Image

import fudws


@pytest.mark.parametrize(("codes_a_class", "patients"), [(2, 120), (10, 20)])
def test_a_few_codes_on_many_images_are_not_patients(tmp_path, codes_a_class, patients):
    random = np.random.default_rng(0)
    for index in range(120):
        (folder := tmp_path / ("cat", "dog")[index // 60]).mkdir(exist_ok=True)
        code = 100 + index * codes_a_class // 60
        image = Image.fromarray(random.integers(0, 256, (8, 8, 3), np.uint8))
        image.save(folder / f"{code}_{index:04}.png")
    assert fudws.check(tmp_path).patients == patients


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs the PACS data set")
def test_about_a_fifth_of_the_pacs_photographs_is_held_out():
    found = fudws.check(SHARED_DATA / "pacs" / "photo")
    assert not found.problems and 0.15 < found.held_out / found.images < 0.25


def test_a_label_with_a_stray_full_stop_is_not_a_new_class_in_silence(tmp_path):
    labels = ["nevus.", *["nevus", "melanoma"] * 6]
    for index in range(len(labels)):
        Image.new("RGB", (8, 8), (index, 9, 9)).save(tmp_path / f"{index}.png")
    rows = (f"{index}.png,{label}\n" for index, label in enumerate(labels))
    (tmp_path / "labels.csv").write_text("image,dx\n" + "".join(rows))
    (problem,) = fudws.check(tmp_path).problems
    assert "a slip for 'nevus'" in str(problem)
