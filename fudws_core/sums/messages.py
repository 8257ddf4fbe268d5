"""What travels in a secure sum, besides the masked numbers. Importing it does not import torch."""

from typing import Annotated, Literal

from pydantic import Field

from fudws_core.records import Record

Hex = Annotated[str, Field(pattern=r"^([0-9a-f]{2})+$", max_length=512)]
Bytes16 = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
Bytes32 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
# No value of a tensor is as large as 2 to this power.
SMALLEST_MAGNITUDE, LARGEST_MAGNITUDE = -60, 60
Magnitude = Annotated[int, Field(ge=SMALLEST_MAGNITUDE, le=LARGEST_MAGNITUDE)]
# A sum over one silo would be that silo's own.
FEWEST_CONTRIBUTORS = 2


class Scale(Record):
    """The fixed point that all silos of a sum use."""

    # Of large tensors. Small ones always have 32.
    bits: Literal[8, 16, 32]
    # What a code of 1 stands for in each tensor, in the order of their names.
    steps: list[Annotated[float, Field(gt=0)]]


class RoundKeys(Record):
    """A silo's public keys for one sum."""

    silo: str
    for_shares: Bytes32
    for_masks: Bytes32
    # Its policy's, which then binds every silo in the sum.
    least_contributors: int = Field(ge=FEWEST_CONTRIBUTORS)
    signature: Hex = "00"


class Peer(Record):
    # The enrolled key, which must have signed `keys`.
    identity: str
    keys: RoundKeys


class ShareKeys(Record):
    """Do the job and hold its change back. Deal shares of your secrets to these peers."""

    step: Literal["share"] = "share"
    # The same whenever this round is tried.
    round: str = Field(max_length=300)
    peers: list[Peer]


class Mask(Record):
    """Send the change, masked against the peers that have dealt their shares."""

    step: Literal["mask"] = "mask"
    # Peer -> the shares that it has sealed for you.
    sealed: dict[str, Hex]
    scale: Scale


class Confirm(Record):
    """Some have dropped out. Sign the list of those that have not."""

    step: Literal["confirm"] = "confirm"
    survivors: list[str]


class Unmask(Record):
    """Give up one share for each peer: of its self mask if it survived, or else of its key."""

    step: Literal["unmask"] = "unmask"
    survivors: list[str]
    signatures: dict[str, Hex] = {}


SumStep = Annotated[ShareKeys | Mask | Confirm | Unmask, Field(discriminator="step")]


class SumReply(Record):
    """Each step fills in its own fields."""

    # Share.
    sealed: dict[str, Hex] = {}
    magnitudes: list[Magnitude] = []
    # Mask: a digest of all that the silos must have been told alike.
    context: Bytes32 | None = None
    # Confirm.
    signature: Hex | None = None
    # Unmask.
    shares: dict[str, Bytes16] = {}


def threshold_of(peers: list[Peer]) -> int:
    """A majority, so that no two groups can each give up a different secret of one silo."""
    return max([len(peers) // 2 + 1, *(peer.keys.least_contributors for peer in peers)])
