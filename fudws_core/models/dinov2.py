"""DINOv2 as its authors publish it on the hub, under the names of another library than timm."""

import torch

from fudws_core.weights import Weights

# The model's name -> its repository on the hub, and timm's network.
DINOV2 = {
    name: (f"facebook/dinov2-{size}", f"vit_{size}_patch14_dinov2.lvd142m")
    for size in ("small", "base", "large")
    for name in (f"dinov2-{size}", f"facebook/dinov2-{size}")
}
DINOV2["dinov2"] = DINOV2["dinov2-small"]
# timm's 518 pixels take seven times the compute.
USUAL_SIZE = 224
RENAMED = {
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.cls_token": "cls_token",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "layer_scale1.lambda1": "ls1.gamma",
    "layer_scale2.lambda1": "ls2.gamma",
    "layernorm": "norm",
}


def is_published_dinov2(weights: Weights) -> bool:
    return "embeddings.mask_token" in weights and "encoder.layer.0.layer_scale1.lambda1" in weights


def with_timm_names(published: Weights) -> Weights:
    renamed = {}
    for name, tensor in published.items():
        for old, new in RENAMED.items():
            name = name.replace(old, new)
        renamed[name] = tensor
    del renamed["embeddings.mask_token"]
    # timm has one layer for the three.
    for query in [name for name in renamed if ".query." in name]:
        parts = [renamed.pop(query.replace("query", part)) for part in ("query", "key", "value")]
        renamed[query.replace("attention.attention.query", "attn.qkv")] = torch.cat(parts)
    return renamed
