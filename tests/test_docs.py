import json
import re
import subprocess

import pytest
import torch
from federations import ROOT
from torch import nn

from fudws.runtime.processes import flower_environment
from fudws_core.weights import weights_of

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_is_short_and_names_files_that_exist(page):
    assert len((text := page.read_text()).splitlines()) <= 250
    named = re.findall(r"`((?:fudws|fudws_core|\w+_app|tests|benchmarks)/[\w/.]*)`", text)
    assert [name for name in named if not (ROOT / name).exists()] == []


@pytest.mark.slow
def test_the_tutorial_s_commands_do_what_it_says(tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)
    # A quarter of the images and a third of the rounds, to keep the tests short.
    thin = """python -c '
import glob, numpy as np
for file in glob.glob("digits/*.npz"):
    old = dict(np.load(file))
    np.savez(file, **old | {key: old[key][::4] for key in ("images", "labels")})'
"""
    script = "".join([blocks[0], thin, *blocks[1:]]).replace("rounds = 15", "rounds = 5")
    command, environment = ["bash", "-euc", script], flower_environment()
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads((tmp_path / "ws/report/report.json").read_text())
    assert report["erasures"][0]["work"]["methods_tried"] == ["fudws"]
    assert report["erasures"][0]["verdict"] == "unverified"
    assert report["erasures"][1]["method"] == "solo"
    assert [request["standing"] for request in report["requests"]] == ["exact", "exact"]
    assert "Earlier exports still hold" in (tmp_path / "ws/report/report.html").read_text()
    assert (tmp_path / "model.safetensors").exists()


def test_the_python_example_drops_what_the_silo_s_images_never_use():
    example = {}
    exec(
        re.search(r"```python\n(.*?)```", (ROOT / "docs/python-api.md").read_text(), re.S)[1],
        example,
    )
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
    origin = weights_of(model)
    current = {name: tensor + torch.randn_like(tensor) for name, tensor in origin.items()}
    images = torch.randn(64, 4) * torch.tensor([1, 1, 1, 0])
    labels = (images[:, 0] > 0).long()
    result = example["unlearn"](model, origin, origin, current, current, images, labels)
    torch.testing.assert_close(result["0.weight"][:, 3], origin["0.weight"][:, 3])
    assert (model(images).argmax(1) == labels).float().mean() > 0.8
