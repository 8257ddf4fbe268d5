"""A silo's side of secure aggregation, as in Figure 4 of Bonawitz et al., 2017.

Each step checks what it is told, and returns the silo's next state. docs/secure-sums.md has the
protocol. Nothing here reads a disk or imports torch.
"""

import secrets
from collections.abc import Collection, Iterator
from typing import Literal

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric import ec

from fudws_core.keys import fingerprint, public_pem
from fudws_core.records import Record
from fudws_core.sums import primitives
from fudws_core.sums.messages import Confirm, Mask, Peer, RoundKeys, ShareKeys, Unmask, threshold_of


class Objection(Exception):
    """The silo will not go on. The coordinator is told why."""


class KeySecrets(Record):
    """Behind round keys that have been advertised, and not yet used."""

    keys: RoundKeys
    for_shares: str
    for_masks: str


class Session(Record):
    """One sum, from the dealing of shares on."""

    done: Literal["share", "mask", "confirm"]
    own: KeySecrets
    self_mask: str
    order: ShareKeys
    # A digest of the job and its models. From the mask on, also of the peers and the scale.
    context: str
    # Dealer -> this silo's share of its key for masks, and of its self mask.
    shares: dict[str, tuple[str, str]]
    confirmed: list[str] = []

    @property
    def silo(self) -> str:
        return self.own.keys.silo

    @property
    def peers(self) -> dict[str, Peer]:
        return {peer.keys.silo: peer for peer in self.order.peers}

    @property
    def threshold(self) -> int:
        return threshold_of(self.order.peers)


def new_secret() -> str:
    return secrets.token_hex(primitives.SECRET_BYTES)


def signed_part(keys: RoundKeys, origin: str) -> tuple[object, ...]:
    return "keys", origin, keys.model_dump(exclude={"signature"})


def are_signed(keys: RoundKeys, identity: str, origin: str) -> bool:
    return primitives.is_signed(identity, keys.signature, *signed_part(keys, origin))


def advertise(
    identity: ec.EllipticCurvePrivateKey, silo: str, origin: str, least_contributors: int
) -> KeySecrets:
    for_shares, for_masks = new_secret(), new_secret()
    keys = RoundKeys(
        silo=silo,
        for_shares=primitives.public_key(for_shares),
        for_masks=primitives.public_key(for_masks),
        least_contributors=least_contributors,
    )
    signature = primitives.sign(identity, *signed_part(keys, origin))
    keys = keys.model_copy(update={"signature": signature})
    return KeySecrets(keys=keys, for_shares=for_shares, for_masks=for_masks)


def check_peers(
    own: KeySecrets,
    identity: ec.EllipticCurvePrivateKey,
    order: ShareKeys,
    origin: str,
    pinned: Collection[str],
) -> None:
    peers, me = order.peers, Peer(identity=public_pem(identity.public_key()), keys=own.keys)
    if me not in peers:
        raise Objection("its round keys were swapped, or have been used")
    public = [key for peer in peers for key in (peer.keys.for_shares, peer.keys.for_masks)]
    names, identities = [peer.keys.silo for peer in peers], [peer.identity for peer in peers]
    if any(len(set(values)) < len(values) for values in (public, names, identities)):
        raise Objection("a silo or a key is listed twice")
    for peer in peers:
        keys = peer.keys
        if not are_signed(keys, peer.identity, origin):
            raise Objection(f"the round keys of '{keys.silo}' are not signed by that silo")
        if pinned and peer != me and fingerprint(peer.identity) not in pinned:
            raise Objection(f"it has not pinned the key of '{keys.silo}'")
    check_enough(names, threshold_of(peers))


def check_enough(silos: Collection[str], threshold: int) -> None:
    if len(silos) < threshold:
        raise Objection(f"the sum needs {threshold} silos, and has {len(silos)}")


def deal_shares(own: KeySecrets, order: ShareKeys, work: str) -> tuple[Session, dict[str, str]]:
    """Also returns each other peer's shares, sealed. `work` is a digest of the job."""
    names, threshold = [peer.keys.silo for peer in order.peers], threshold_of(order.peers)
    self_mask, silo = new_secret(), own.keys.silo
    of_key, of_mask = (primitives.split(s, threshold, names) for s in (own.for_masks, self_mask))
    shares = {silo: (of_key[silo], of_mask[silo])}
    session = Session(
        done="share", own=own, self_mask=self_mask, order=order, context=work, shares=shares
    )
    sealed, name = {}, primitives.digest(order.model_dump())
    for other, peer in session.peers.items():
        if other != silo:
            line = primitives.channel(own.for_shares, peer.keys.for_shares, name, silo, other)
            sealed[other] = line.encrypt(bytes.fromhex(of_key[other] + of_mask[other]), None).hex()
    return session, sealed


def take_shares(session: Session, order: Mask) -> Session:
    """The paper opens them only to unmask. Here, no mask is made against a peer in doubt."""
    if session.done != "share":
        raise Objection("it has masked this change already")
    silo, peers, shares = session.silo, session.peers, dict(session.shares)
    if not order.sealed.keys() <= peers.keys() - {silo}:
        raise Objection("shares came from a silo that is not in this sum")
    name = primitives.digest(session.order.model_dump())
    for dealer, sealed in order.sealed.items():
        public = peers[dealer].keys.for_shares
        line = primitives.channel(session.own.for_shares, public, name, dealer, silo)
        try:
            both = line.decrypt(bytes.fromhex(sealed), None)
        except InvalidTag:
            raise Objection(f"the shares from '{dealer}' are not of this sum") from None
        shares[dealer] = (
            both[: primitives.SECRET_BYTES].hex(),
            both[primitives.SECRET_BYTES :].hex(),
        )
    check_enough(shares, session.threshold)
    context = primitives.digest(name, session.context, sorted(shares), order.scale.model_dump())
    return session.model_copy(update={"done": "mask", "shares": shares, "context": context})


def masks(session: Session, size: int) -> Iterator[tuple[bytes, int]]:
    """Each with its sign. Of any two silos, one adds their mask and the other subtracts it."""
    yield primitives.self_mask(session.self_mask, size), 1
    for other in session.shares.keys() - {session.silo}:
        public = session.peers[other].keys.for_masks
        mask = primitives.pairwise_mask(session.own.for_masks, public, session.context, size)
        yield mask, 1 if session.silo < other else -1


def check_survivors(session: Session, survivors: list[str]) -> None:
    if survivors != sorted(session.shares.keys() & survivors) or session.silo not in survivors:
        raise Objection("the list of survivors is not of this sum")
    check_enough(survivors, session.threshold)


def confirm(
    session: Session, order: Confirm, identity: ec.EllipticCurvePrivateKey
) -> tuple[Session, str]:
    if session.done != "mask":
        raise Objection("it signs one list of survivors, after its mask")
    check_survivors(session, order.survivors)
    signature = primitives.sign(identity, "survivors", session.context, order.survivors)
    return session.model_copy(update={"done": "confirm", "confirmed": order.survivors}), signature


def unmask(session: Session, order: Unmask) -> dict[str, str]:
    """The caller must forget the session before these shares leave."""
    survivors = order.survivors
    check_survivors(session, survivors)
    # If nobody dropped out, no share of a key is given up, and so signatures would add nothing.
    if session.done != "mask" or survivors != sorted(session.shares):
        if survivors != session.confirmed:
            raise Objection("it has not confirmed this list of survivors")
        signers = [
            name
            for name, signature in order.signatures.items()
            if name in survivors
            and primitives.is_signed(
                session.peers[name].identity, signature, "survivors", session.context, survivors
            )
        ]
        check_enough(signers, session.threshold)
    return {
        dealer: of_mask if dealer in survivors else of_key
        for dealer, (of_key, of_mask) in session.shares.items()
    }
