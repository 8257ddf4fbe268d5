"""The origin, as the class that FLARE's server builds its first model from."""

import json
from pathlib import Path

from peer import task
from safetensors.torch import load_file
from torch import nn


class Network(nn.Module):
    def __init__(self, config_file: str) -> None:
        super().__init__()
        self.config_file, config = config_file, json.loads(Path(config_file).read_text())
        self.recipe = task.build(config)
        self.inner = self.recipe.model
        self.inner.load_state_dict(load_file(config["origin"]))
