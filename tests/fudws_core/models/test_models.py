"""Every architecture trains, takes surgery and exports."""

import re
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from federations import CLASSES, draw_domain, make_workspace, operate, write_data, write_domain
from PIL import Image
from torch import nn

from fudws_core.errors import FudwsError
from fudws_core.exported import load_export
from fudws_core.images.silo import scan_silo
from fudws_core.models.build import build_model
from fudws_core.models.cnn import digit_cnn
from fudws_core.models.dinov2 import RENAMED
from fudws_core.models.norm import batch_norms
from fudws_core.models.origin import create_origin, own_image_size
from fudws_core.prediction import predict
from fudws_core.settings import Settings
from fudws_core.surgery import channels_to_keep, saliency, trim
from fudws_core.surgery.layers import find_layers, keys_outside
from fudws_core.tasks.classification import Classification
from fudws_core.training.batches import augment
from fudws_core.training.recipe import choose_device
from fudws_core.weights import unpack, weights_of
from server_app.workspace.status import read_status


class Unusual(nn.Module):
    """Grouped convolution, attention that calls no Linear, and a free parameter."""

    def __init__(self, num_classes):
        super().__init__()
        self.grouped = nn.Conv2d(3, 6, 3, groups=3, padding="same")
        self.attention = nn.MultiheadAttention(6, 2, batch_first=True)
        self.gain = nn.Parameter(torch.ones(6))
        self.head = nn.Linear(6, num_classes)

    def forward(self, images):
        tokens = self.grouped(images).flatten(2).mT
        return self.head(self.attention(tokens, tokens, tokens)[0].mean(1) * self.gain)


ARCHITECTURES = [
    *("small-cnn", "digit-cnn", "vgg16", "resnet18", "resnet50", "vit"),
    *("mobilenetv3_small_050", "convnext_atto", "test_models:Unusual"),
]


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_surgery_reaches_or_resets_every_weight(name):
    blueprint, origin = create_origin(Settings(model=name, image_size=32), CLASSES)
    model = build_model(blueprint)
    assert not batch_norms(model), "GroupNorm is the default from scratch"
    trained = {key: tensor + 0.02 * torch.randn_like(tensor) for key, tensor in origin.items()}
    model.load_state_dict(trained)
    images = torch.randint(0, 256, (6, 3, 32, 32), dtype=torch.uint8)
    keep = channels_to_keep(saliency(model, [images]), 0.2)
    trim(model, origin, images, torch.arange(6) % 3, keep)
    after, layers = weights_of(model), find_layers(model, images)
    assert model(images).isfinite().all()
    assert not [key for key in origin if torch.equal(after[key], trained[key])]
    for key in keys_outside(model, [*layers.body[: (len(layers.body) + 1) // 2], layers.head]):
        assert torch.equal(after[key], origin[key])
    for layer in layers.body:
        key = f"{layer}.weight"
        assert torch.equal(after[key][~keep[layer]], origin[key][~keep[layer]])
        assert (after[key] - origin[key]).norm() < (trained[key] - origin[key]).norm()


def test_the_digit_cnn_is_the_paper_s():
    assert sum(parameter.numel() for parameter in digit_cnn(10).parameters()) == 14_219_210


@pytest.mark.parametrize("norm", ["batch", "per-silo", "frozen"])
def test_tiny_silos_train_and_take_surgery_with_batch_norm(tmp_path, norm):
    data = write_data(tmp_path / "data")
    for name, count in (("three", 3), ("one", 1)):
        write_domain(data / f"{name}.npz", *draw_domain(count, count))
    images, labels = draw_domain(9, 40)
    np.savez(
        data / "odd.npz", images=images, labels=labels, classes=CLASSES, test=np.arange(40) >= 33
    )
    workspace = operate(make_workspace(tmp_path, data, norm=norm, rounds=1), "train")
    weights = unpack(workspace.load(workspace.history.current))
    assert weights["2.running_mean"].any() == (norm != "frozen")
    workspace = operate(
        workspace,
        "forget",
        names="west",
        method="fudws",
        accept_unverified=True,
        recovery_epochs=0.5,
    )
    assert len(read_status(workspace).contributors) == 5


@pytest.mark.parametrize("name", ["small-cnn", "resnet18"])
def test_weights_from_a_file_are_kept_and_get_a_new_head(tmp_path, name):
    settings = Settings(model=name, image_size=32, norm="batch", seed=3)
    _, published = create_origin(settings, [str(n) for n in range(1000)])
    safetensors.torch.save_file(published, tmp_path / "w.safetensors")
    settings = Settings(
        model=name, image_size=32, weights=str(tmp_path / "w.safetensors"), trained_by="none"
    )
    blueprint, origin = create_origin(settings, CLASSES)
    *body, head_weight, head_bias = origin
    assert all(torch.equal(origin[key], published[key]) for key in body)
    assert (blueprint.norm, len(origin[head_weight]), len(origin[head_bias])) == ("frozen", 3, 3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "resnet81"}, "Did you mean 'resnet18'"),
        ({"model": "missing:factory"}, "Cannot import"),
        ({"model": "torch.nn:Identity"}, "N x 3 logits"),
        ({"model": "vgg16", "image_size": 8}, "on 8 x 8 images"),
        ({"model": "vit", "image_size": 40}, "last 8 rows and columns. Give --image-size 32 or 48"),
        ({"model": "convnext_atto", "image_size": 34}, "--image-size 32 or 36"),
        ({"pretrained": True}, "no public weights"),
        ({"weights": "model.pth"}, ".safetensors"),
    ],
)
def test_an_unusable_model_is_refused_before_training(settings, message):
    with pytest.raises(FudwsError, match=message):
        create_origin(Settings(**settings), CLASSES)


@pytest.mark.parametrize("name", ["small-cnn", "test_vit"])
def test_both_exports_predict_what_the_workspace_s_model_does(tmp_path, name):
    workspace = operate(make_workspace(tmp_path, model=name, image_size=16, rounds=1), "train")
    own = build_model(workspace.blueprint)
    own.load_state_dict(unpack(workspace.load(workspace.history.current)))
    pixels = draw_domain(7, count=5, size=16)[0]
    (tmp_path / "new").mkdir()
    for index, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / "new" / f"{index}.png")
    expected = own(torch.from_numpy(pixels).permute(0, 3, 1, 2)).softmax(1)
    for file in (tmp_path / "model.safetensors", tmp_path / "model.pt2"):
        operate(workspace, "export", out=str(file))
        found = predict(file, [tmp_path / "new"])
        assert list(found[0].probabilities) == CLASSES
        table = torch.tensor([list(result.probabilities.values()) for result in found])
        torch.testing.assert_close(table, expected, atol=1e-5, rtol=0)
    alone = (
        "import sys, torch; model = torch.export.load(sys.argv[1]).module()\n"
        "for shape in (1, 3, 16, 16), (7, 3, 40, 30):\n"
        "    assert model(torch.zeros(shape, dtype=torch.uint8)).shape == (shape[0], 3)\n"
        "assert 'fudws_core' not in sys.modules and 'timm' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", alone, tmp_path / "model.pt2"], check=True)


def test_a_timm_tag_brings_its_own_size_and_interpolation(tmp_path):
    name = "test_vit.r160_in1k"
    assert (own_image_size("resnet50.a1_in1k"), own_image_size("resnet50.tv2_in1k")) == (224, 176)
    safetensors.torch.save_file(
        timm.create_model(name).state_dict(), file := tmp_path / "w.safetensors"
    )
    workspace = make_workspace(
        tmp_path, model=name, weights=str(file), trained_by="none", image_size=16, rounds=1
    )
    image = Image.fromarray(draw_domain(0)[0][0])
    expected = np.asarray(image.resize((16, 16), Image.Resampling.BICUBIC))
    pixels = scan_silo(workspace.simulated_home("north"), workspace.blueprint).pixels
    assert (pixels == expected).all(axis=(1, 2, 3)).any()
    operate(operate(workspace, "train"), "export", out=str(out := tmp_path / "model.safetensors"))
    image.save(tmp_path / "new.png")
    logits = load_export(out)[0](torch.tensor(expected).permute(2, 0, 1)[None])
    (found,) = predict(str(out), str(tmp_path / "new.png"))
    assert list(found.probabilities.values()) == pytest.approx(
        logits.softmax(1)[0].tolist(), abs=1e-6
    )


def test_a_factory_s_input_is_scaled_as_its_user_says():
    settings = Settings().changed({"model": "test_models:Unusual", "mean": "0,0.5,1", "std": 0.5})
    model, seen = build_model(create_origin(settings.changed({"image_size": 8}), CLASSES)[0]), []
    model.grouped.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    model(torch.full((1, 3, 8, 8), 255, dtype=torch.uint8))
    assert seen[0][0, :, 0, 0].tolist() == pytest.approx([2, 1, 0], abs=1e-6)


def test_a_per_silo_export_gives_no_answer_without_a_site_s_statistics(tmp_path):
    workspace = operate(make_workspace(tmp_path, norm="per-silo", batch_size=8), "train")
    operate(workspace, "export", out=str(file := tmp_path / "model.safetensors"))
    (site := tmp_path / "site").mkdir()
    images, labels = draw_domain(7, count=30)
    for number, image in enumerate(images):
        Image.fromarray(image).save(site / f"{number:02}.png")
    with pytest.raises(FudwsError, match="--statistics-from"):
        predict(file, [site])
    with pytest.raises(FudwsError, match="--statistics-from"):
        load_export(str(file))[0](torch.zeros(2, 3, 8, 8))
    found = [CLASSES.index(result.label) for result in predict(file, [site], str(site))]
    assert (found == labels).mean() > 0.9


def test_a_gpu_whose_driver_is_too_old_gives_way_to_the_cpu(monkeypatch):
    def too_old(*_, **__):
        raise RuntimeError("The NVIDIA driver on your system is too old.\nSee more.")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch, "ones", too_old)
    assert choose_device(Settings()).type == "cpu"
    with pytest.raises(FudwsError, match='too old. Set device = "auto"'):
        choose_device(Settings(device="cuda"))


def test_a_trained_model_cannot_become_an_origin(trained):
    file = trained.models / f"{trained.history.current.hash}.safetensors"
    with pytest.raises(FudwsError, match="No erasure reaches the origin"):
        create_origin(Settings(weights=str(file)), CLASSES)


def test_an_export_imports_no_code_unasked(tmp_path):
    workspace = operate(make_workspace(tmp_path, model="test_models:Unusual", rounds=1), "train")
    operate(workspace, "export", out=str(file := tmp_path / "model.safetensors"))
    with pytest.raises(FudwsError, match="--trust-code"):
        load_export(file)
    assert isinstance(load_export(file, trust_code=True)[0], Unusual)


def test_balanced_accuracy_by_hand():
    scores = Classification.scores(torch.tensor([[1.0, 0, 0]] * 4), torch.tensor([0, 0, 0, 2]))
    assert (scores.accuracy, scores.balanced_accuracy) == (0.75, 0.5)


def test_augmentation_shifts_each_image_and_flips_only_when_asked():
    torch.manual_seed(0)
    ramps = torch.arange(16, dtype=torch.uint8).expand(64, 3, 16, 16)
    shifted = augment(ramps, "shift")[:, 0, 0].int()
    assert set(shifted[:, 8].tolist()) == {7, 8, 9}
    assert (shifted.diff() >= 0).all()
    assert (augment(ramps, "shift-flip")[:, 0, 0].int().diff() < 0).any()


def test_dinov2_loads_from_a_folder_under_its_authors_names(tmp_path):
    network = timm.create_model("vit_small_patch14_dinov2", img_size=28)
    weights = {name: torch.randn_like(tensor) / 9 for name, tensor in network.state_dict().items()}
    published = {"embeddings.mask_token": torch.zeros(1, 384)}
    for name, tensor in weights.items():
        for theirs, ours in RENAMED.items():
            name = re.sub(rf"\b{ours}\b", theirs, name)
        if "qkv" not in name:
            published[name] = tensor
            continue
        for part, rows in zip(("query", "key", "value"), tensor.chunk(3), strict=True):
            published[name.replace("attn.qkv", f"attention.attention.{part}")] = rows.clone()
    safetensors.torch.save_file(published, tmp_path / "model.safetensors")
    settings = Settings(model="dinov2", weights=str(tmp_path), trained_by="none", image_size=28)
    _, origin = create_origin(settings, CLASSES)
    assert [name for name in weights if not weights[name].equal(origin[name])] == []
