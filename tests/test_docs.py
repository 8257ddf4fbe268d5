import re

import pytest
import torch
from federations import ROOT
from torch import nn

from fudws_core.weights import weights_of

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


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
