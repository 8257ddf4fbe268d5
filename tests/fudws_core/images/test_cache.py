"""The cache follows the files, and survives crashes, damage and deletion."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from federations import ROOT
from PIL import Image
from sites import Writer

from fudws_core.images import ImageProblems, decode, describe, layout, load_images

SHADES = list(range(30))


def paint(silo, name, shade):
    Image.new("L", (4, 4), shade).save(silo / "cat" / f"{name}.bmp")


@pytest.fixture
def silo(tmp_path):
    (tmp_path / "silo" / "cat").mkdir(parents=True)
    for shade in SHADES:
        paint(tmp_path / "silo", shade, shade)
    return tmp_path / "silo"


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def decoded(monkeypatch):
    names, real = [], decode._decode
    monkeypatch.setattr(decode, "_decode", lambda p, s: names.append(Path(p).stem) or real(p, s))
    return names


def load(silo, cache, size=4, seed=0):
    return load_images(silo, cache, ["cat"], size, seed)


def shades(images):
    return sorted(images.pixels[:, 0, 0, 0].tolist())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def same(first, second):
    columns = ("pixels", "labels", "ids", "groups", "held_out")
    return all(np.array_equal(getattr(first, name), getattr(second, name)) for name in columns)


def test_only_changed_files_are_decoded(silo, cache, decoded):
    first = load(silo, cache)
    decoded.clear()
    assert same(load(silo, cache), first) and decoded == []
    before = (silo / "cat/0.bmp").stat()
    paint(silo, 0, 100)
    os.utime(silo / "cat/0.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    paint(silo, "new", 200)
    images = load(silo, cache)
    assert sorted(decoded) == ["0", "new"]
    assert shades(images) == [*SHADES[1:], 100, 200]
    assert (images.pixels == load(silo, cache / "fresh").pixels).all()
    assert shades(first) == SHADES


def test_renaming_and_converting_files_changes_nothing(silo, cache):
    first = load(silo, cache)
    for shade in SHADES:
        Image.open(silo / f"cat/{shade}.bmp").save(silo / f"cat/{99 - shade}.png")
        (silo / f"cat/{shade}.bmp").unlink()
    assert same(load(silo, cache), first) and same(load(silo, cache / "fresh"), first)


def test_removed_pixels_leave_even_while_there_are_problems(silo, cache):
    paint(silo, "withdrawn", 222)
    load(silo, cache)
    assert any(bytes([222] * 48) in content for content in contents(cache).values())
    (silo / "cat/withdrawn.bmp").unlink()
    (silo / "cat/damaged.bmp").touch()
    for _ in range(2):
        with pytest.raises(ImageProblems, match="damaged.bmp"):
            load(silo, cache)
    assert not any(bytes([222] * 48) in content for content in contents(cache).values())
    shutil.rmtree(silo)
    with pytest.raises(ImageProblems, match="missing"):
        load(silo, cache)
    assert not any(path.stat().st_size for path in cache.rglob("*.rgb"))


def test_the_split_outlives_the_pixels_the_size_and_the_seed(silo, cache):
    first = load(silo, cache)
    shutil.rmtree(cache / "pixels")
    assert same(load(silo, cache, seed=1), first)
    larger = load(silo, cache, size=8)
    assert larger.pixels.shape == (30, 8, 8, 3) and (larger.held_out == first.held_out).all()
    assert len(list(cache.rglob("*.rgb"))) == 1


def test_pixels_deleted_during_a_load(silo, cache, monkeypatch):
    def delete_once(*paths):
        monkeypatch.undo()
        shutil.rmtree(cache / "pixels")
        os.replace(*paths)

    monkeypatch.setattr(os, "replace", delete_once)
    assert shades(load(silo, cache)) == SHADES


@pytest.mark.parametrize("pattern", ["*.rgb", "index.npz"])
@pytest.mark.parametrize("length", [0, 100])
def test_a_damaged_cache_is_rebuilt(silo, cache, pattern, length):
    load(silo, cache)
    os.truncate(next(cache.rglob(pattern)), length)
    assert shades(load(silo, cache)) == SHADES


def test_a_damaged_or_newer_split_record_is_never_replaced(silo, cache):
    load(silo, cache)
    os.truncate(cache / "split.npz", 100)
    with pytest.raises(ImageProblems, match="record of the split"):
        load(silo, cache)
    np.savez(cache / "split.npz", format=2)
    with pytest.raises(ImageProblems, match="format 2"):
        load(silo, cache)


def test_a_hard_linked_copy_leaves_the_original_alone(silo, cache, tmp_path):
    load(silo, cache)
    before = contents(cache)
    shutil.copytree(cache, tmp_path / "copy", copy_function=os.link)
    paint(silo, 0, 100)
    assert shades(load(silo, tmp_path / "copy")) == [*SHADES[1:], 100]
    assert contents(cache) == before


def test_a_full_disk(silo, cache, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(ImageProblems, match="No space") as raised:
        patch.setattr(os, "fsync", full)
        load(silo, cache)
    assert str(cache) not in raised.value.public
    assert list((cache / "pixels").iterdir()) == []
    assert shades(load(silo, cache)) == SHADES


KILLED_AT_A_SYNC = """
import itertools, os, pathlib, sys
from fudws_core.images import load_images
calls = itertools.count()
os.fsync = lambda _: next(calls) == int(sys.argv[3]) and os.kill(os.getpid(), 9)
load_images(pathlib.Path(sys.argv[1]), pathlib.Path(sys.argv[2]), ["cat"], 4, 0)
"""


@pytest.mark.parametrize("step", range(5))
def test_killed_at_any_step(silo, cache, step):
    load(silo, cache)
    paint(silo, 0, 100)
    command = [sys.executable, "-c", KILLED_AT_A_SYNC, silo, cache, str(step)]
    assert subprocess.run(command, cwd=ROOT).returncode == -9
    assert same(load(silo, cache), load(silo, cache / "fresh"))
    assert len(list((cache / "pixels").iterdir())) == 3


@pytest.mark.parametrize("is_described", [False, True])
def test_a_site_is_listed_again_only_when_it_changes(silo, cache, monkeypatch, is_described):
    def write_table(held_out):
        sides = ["test"] * held_out + ["train"] * (len(SHADES) - held_out)
        rows = [[f"cat/{shade}.bmp", "cat", shade // 2, sides[shade]] for shade in SHADES]
        Writer(silo).table("labels.csv", "file,label,patient,split", rows)

    write_table(held_out=4)
    if is_described:
        describe(silo, silo / "images.toml", ["cat"])
    first = load(silo, cache)
    with monkeypatch.context() as patch:
        patch.setattr(layout, "list_files", lambda *_: pytest.fail("listed again"))
        assert same(load(silo, cache), first)
    write_table(held_out=2)
    assert load(silo, cache).held_out.sum() == 2
    (silo / "cat" / "0.bmp").unlink()
    with pytest.raises(ImageProblems, match="listed, but missing"):
        load(silo, cache)
