"""The split's promises, over arbitrary histories of a silo."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fudws_core.images import ImageProblems
from fudws_core.images.listing import Content, ListedImage, Listing
from fudws_core.images.split import SplitRecord, choose_split
from fudws_core.images.table import find_problems, tabulate

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)
# (image, patient, marked test), from few values, so that duplicates and links are common.
rows = st.tuples(st.integers(1, 25), st.sampled_from([0, 0, 0, *range(101, 109)]), st.booleans())
silos = st.lists(rows, min_size=1, max_size=12)
seeds = st.integers(0, 50)


def split(silo, seed=0, record=None, given=False):
    entries = [
        ListedImage(f"{at}.png", "a", at, patient, t) for at, (_, patient, t) in enumerate(silo)
    ]
    listing = Listing(entries, split_given=given)
    table = tabulate(listing, {at: Content(row[0]) for at, row in enumerate(silo)}, ["a"])
    if problems := find_problems(listing, table, ["a"]):
        raise ImageProblems(problems)
    held_out, record = choose_split(table, seed, record or SplitRecord())
    training, held = ({*table.ids[side], *table.patients[side]} for side in (~held_out, held_out))
    return training - {0}, held - {0}, record


@quick
@given(st.lists(st.tuples(silos, seeds, st.booleans()), min_size=1, max_size=6))
def test_no_image_or_patient_is_held_out_after_being_trained_on(history):
    record, ever_trained = SplitRecord(), set()
    for silo, seed, split_given in history:
        try:
            training, held, record = split(silo, seed, record, split_given)
        except ImageProblems:
            assert split_given
            continue
        ever_trained |= training
        assert training and not held & ever_trained


@quick
@given(silos, seeds, st.data())
def test_file_order_does_not_matter(silo, seed, data):
    assert split(data.draw(st.permutations(silo)), seed) == split(silo, seed)


@quick
@given(silos, seeds, st.lists(st.tuples(st.integers(30, 60), st.just(0), st.booleans())), seeds)
def test_new_files_and_seeds_move_nothing(silo, seed, more, new_seed):
    training, held, record = split(silo, seed)
    later_training, later_held, _ = split(silo + more, new_seed, record)
    assert training <= later_training and held <= later_held


def test_about_a_fifth_is_held_out_depending_on_the_seed():
    silo = [(image, 0, False) for image in range(1, 2001)]
    first, second = split(silo, 0)[1], split(silo, 1)[1]
    assert 350 < len(first) < 450 and len(first & second) < 120


def test_a_tiny_silo_always_trains():
    silo = [(1, 0, False), (2, 0, False), (3, 0, False)]
    assert np.min([len(split(silo, seed)[0]) for seed in range(500)]) == 1


def test_a_file_that_links_both_sides_moves_the_held_out_patient():
    silo = [(1, 101, False), (2, 102, True), (3, 102, True), (4, 103, True)]
    _, _, record = split(silo, given=True)
    assert split([*silo, (1, 102, False)], record=record)[:2] == ({1, 2, 3, 101, 102}, {4, 103})


def test_a_given_split_may_move_images_to_train_but_not_back():
    before = [(1, 0, False), (2, 0, True)]
    training, _, record = split(
        [(1, 0, False), (2, 0, False)], 0, split(before, given=True)[2], True
    )
    assert training == {1, 2}
    with pytest.raises(ImageProblems, match="1.png: test image that was on the training side"):
        split(before, 0, record, given=True)


def test_a_copy_across_a_given_split_trains_with_its_patient():
    silo = [(1, 0, False), (1, 101, True), (2, 101, True), (3, 0, True)]
    assert split(silo, given=True)[:2] == ({1, 2, 101}, {3})


def test_a_given_split_must_keep_a_patient_together():
    with pytest.raises(ImageProblems, match="1.png: .* both train and test.*0.png"):
        split([(1, 101, False), (2, 101, True)], given=True)
