"""A control: `fudws-paper`, pruning and freezing as many channels, but chosen at random."""

from functools import partial

import torch

from fudws_core.methods.base import Method
from fudws_core.methods.fudws_paper import PaperSettings, server
from fudws_core.methods.fudws_paper import silo as paper_silo
from fudws_core.site import Site
from fudws_core.surgery.channels import ChannelMask


def shuffle(mask: ChannelMask, seed: int) -> ChannelMask:
    """The same shuffle at every silo: averaging would undo cuts that no two silos share."""
    generator = torch.Generator().manual_seed(seed)
    return {
        layer: channels[torch.randperm(len(channels), generator=generator)]
        for layer, channels in mask.items()
    }


def silo(site: Site) -> None:
    paper_silo(site, arrange=partial(shuffle, seed=site.settings.seed))


METHOD = Method(server, silo, settings=PaperSettings)
