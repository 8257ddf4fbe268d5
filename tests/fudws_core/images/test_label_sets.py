import pytest
from labelled import FINDINGS, joined, write_labelled_site

import fudws
from fudws_core.images.listing import Resize
from fudws_core.images.load import scan_images


def ones(own):
    return ",".join(str(int(has)) for has in own)


TABLES = {
    "columns": (f"file,{','.join(FINDINGS)}", ones),
    "among others": (
        f"Image,Age,No Finding,{','.join(FINDINGS)}",
        lambda own: f"{40 + own.sum()},{int(not own.any())},{ones(own).replace('1', '1.0')}",
    ),
    "NIH": ("Image Index,Finding Labels,View Position", lambda own: f"{joined(own)},PA"),
    "beside flags": (
        "file,labels,Pediatric,Portable",
        lambda own: f"{joined(own)},{ones(own[1:])}",
    ),
    "semicolons": ("file,labels", lambda own: joined(own).replace("|", "; ").upper()),
    "lists": ("file,labels", lambda own: f'"{[n for n in FINDINGS if n in joined(own)]}"'),
    "a row each": ("file,finding", lambda own: joined(own).replace("|", "\n")),
}


def read(folder):
    resize = Resize(8, task="multilabel")
    return scan_images(folder, folder.with_suffix(".cache"), FINDINGS, resize).split(0)


@pytest.mark.parametrize("table", TABLES)
def test_every_table_gives_the_same_labels(tmp_path, table):
    site = write_labelled_site(tmp_path / "site", 0, 30, *TABLES[table])
    for _ in range(2):
        found = read(site)
        is_lit = [found.pixels[:, 1 + 5 * at // 2, :, at].mean(1) > 120 for at in range(3)]
        assert (is_lit == found.targets.T).all() and {*found.targets.sum(1)} >= {0, 1, 2}
    survey = fudws.check(site, task="multilabel", preview=tmp_path / "preview.png")
    counts = dict(zip(FINDINGS, found.targets.sum(0), strict=True))
    assert {name.lower(): n for name, n in survey.classes.items()} == counts and not survey.problems


@pytest.mark.parametrize(
    ("header", "cells", "kind"),
    [
        ("file,labels", lambda own: joined(own).replace("No Finding", ""), "BLANK_LABEL"),
        ("file,labels", lambda own: joined(own).replace("mass", "mas"), "UNKNOWN_CLASS"),
        ("file,labels", lambda own: joined(own).replace("|", " "), "TABLE UNKNOWN_CLASS"),
        ("file,labels", lambda own: f'"[{ones(own)}]"', "TABLE"),
        (TABLES["columns"][0], lambda own: f"{ones(own)}\n0,0,0", "TWO_LABELS"),
        (TABLES["columns"][0], lambda own: f"{-1.0 * own[0]},{ones(own[1:])}", "TABLE"),
        ("file,mass,nodule", lambda own: ones(own[1:]), "UNCLEAR"),
        (TABLES["columns"][0], lambda own: "-1,1,1" if own.all() else ones(own), "TABLE"),
    ],
)
def test_a_label_in_doubt_is_a_problem(tmp_path, header, cells, kind):
    site = write_labelled_site(tmp_path, 0, 60, header, cells)
    found = fudws.check(site, FINDINGS, task="multilabel")
    assert {problem.kind.name for problem in found.problems} == {*kind.split()}


def test_classification_names_the_task_that_several_labels_need(tmp_path):
    (problem,) = fudws.check(write_labelled_site(tmp_path)).problems
    assert "--task multilabel" in problem.remedy


def test_no_finding_is_silently_dropped_or_taken_for_the_patient(tmp_path):
    site = write_labelled_site(tmp_path, 0, 60, "file,DR,PT,Dry eye", ones)
    assert [problem.kind.name for problem in fudws.check(site, task="multilabel").problems] == [
        "UNCLEAR"
    ]
    found = fudws.check(site, ["DR", "PT", "Dry eye"], task="multilabel")
    assert (found.patients, found.problems) == (60, []) and min(found.classes.values()) > 10
    with pytest.raises(fudws.FudwsError, match="is no class"):
        fudws.check(site, ["DR", "No Finding"], task="multilabel")
