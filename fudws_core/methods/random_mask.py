"""A control: `fudws-paper`, pruning and freezing as many channels, but chosen at random."""

import torch

from fudws_core.methods.base import Method
from fudws_core.methods.fudws_paper import server
from fudws_core.methods.fudws_paper import silo as paper_silo
from fudws_core.site import Site
from fudws_core.surgery.channels import ChannelMask


def shuffle(mask: ChannelMask) -> ChannelMask:
    return {layer: channels[torch.randperm(len(channels))] for layer, channels in mask.items()}


def silo(site: Site) -> None:
    paper_silo(site, arrange=shuffle)


METHOD = Method(server, silo)
