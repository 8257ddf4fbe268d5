"""What a silo refuses a coordinator that lies to it."""

from contextlib import suppress
from itertools import combinations, product

import pytest

from fudws_core.keys import fingerprint, new_key, public_pem
from fudws_core.sums import contributor, primitives
from fudws_core.sums.contributor import Objection
from fudws_core.sums.messages import Confirm, Mask, Peer, Scale, ShareKeys, Unmask

ORIGIN, SCALE = "0" * 64, Scale(bits=16, steps=[1.0])
IDENTITIES = {name: new_key() for name in "abcde"}


def peer(name, own, identity=None):
    return Peer(identity=public_pem((identity or IDENTITIES[name]).public_key()), keys=own.keys)


def advertised(names, least=2):
    owns = {n: contributor.advertise(IDENTITIES[n], n, ORIGIN, least) for n in names}
    return owns, ShareKeys(round="1", peers=[peer(name, own) for name, own in owns.items()])


def dealt(names):
    """Each silo's session, and the order to mask that an honest coordinator gives it."""
    owns, order = advertised(names)
    deals = {name: contributor.deal_shares(own, order, "work") for name, own in owns.items()}
    sealed = {n: {d: deals[d][1][n] for d in names if d != n} for n in names}
    return {n: (deals[n][0], Mask(sealed=sealed[n], scale=SCALE)) for n in names}


def masked(names):
    return {name: contributor.take_shares(*deal) for name, deal in dealt(names).items()}


def check(owns, peers, pinned=()):
    order = ShareKeys(round="1", peers=peers)
    contributor.check_peers(owns["a"], IDENTITIES["a"], order, ORIGIN, pinned)


def test_a_secure_sum_refuses_a_swapped_round_key():
    owns, order = advertised("abc")
    check(owns, order.peers)
    a, b, c = order.peers
    other = contributor.advertise(new_key(), "b", ORIGIN, 2).keys
    for keys in (other, b.keys.model_copy(update={"for_masks": other.for_masks})):
        with pytest.raises(Objection, match="keys of 'b' are not signed"):
            check(owns, [a, b.model_copy(update={"keys": keys}), c])
    with pytest.raises(Objection, match="its round keys were swapped"):
        check(owns, [advertised("a")[1].peers[0], b, c])
    with pytest.raises(Objection, match="listed twice"):
        check(owns, [a, b, b])
    elsewhere = contributor.advertise(IDENTITIES["b"], "b", "1" * 64, 2)
    with pytest.raises(Objection, match="not signed"):
        check(owns, [a, peer("b", elsewhere), c])


def test_a_secure_sum_refuses_a_swapped_identity_only_if_peers_are_pinned():
    owns, order = advertised("abc")
    a, _, c = order.peers
    pinned, impostor = [fingerprint(peer.identity) for peer in order.peers[1:]], new_key()
    swapped = [a, peer("b", contributor.advertise(impostor, "b", ORIGIN, 2), impostor), c]
    check(owns, order.peers, pinned)
    check(owns, swapped)
    with pytest.raises(Objection, match="not pinned the key of 'b'"):
        check(owns, swapped, pinned)


def test_a_secure_sum_is_refused_below_the_threshold_at_every_step():
    owns, order = advertised("abc", least=4)
    with pytest.raises(Objection, match="needs 4 silos, and has 3"):
        check(owns, order.peers)
    session, order = dealt("abcde")["a"]
    with pytest.raises(Objection, match="needs 3 silos, and has 2"):
        contributor.take_shares(session, Mask(sealed={"b": order.sealed["b"]}, scale=SCALE))
    session = contributor.take_shares(session, order)
    with pytest.raises(Objection, match="needs 3 silos, and has 2"):
        contributor.confirm(session, Confirm(survivors=["a", "b"]), IDENTITIES["a"])
    with pytest.raises(Objection, match="list of survivors"):
        contributor.confirm(session, Confirm(survivors=["a", "b", "b"]), IDENTITIES["a"])
    with pytest.raises(Objection, match="needs 3 silos, and has 2"):
        contributor.unmask(session, Unmask(survivors=["a", "b"]))


def test_a_secure_sum_refuses_replayed_shares_and_steps():
    (session, order), (_, earlier) = dealt("abc")["a"], dealt("abc")["a"]
    with pytest.raises(Objection, match="not of this sum"):
        contributor.take_shares(session, earlier)
    session = contributor.take_shares(session, order)
    with pytest.raises(Objection, match="masked this change already"):
        contributor.take_shares(session, order)
    session, own = contributor.confirm(session, Confirm(survivors=["a", "b"]), IDENTITIES["a"])
    with pytest.raises(Objection, match="one list of survivors"):
        contributor.confirm(session, Confirm(survivors=["a", "c"]), IDENTITIES["a"])
    old = contributor.confirm(masked("abc")["b"], Confirm(survivors=["a", "b"]), IDENTITIES["b"])[1]
    with pytest.raises(Objection, match="needs 2 silos, and has 1"):
        contributor.unmask(session, Unmask(survivors=["a", "b"], signatures={"a": own, "b": old}))


def test_no_story_gets_both_secrets_of_one_silo_out_of_a_secure_sum():
    """Each silo is told any list of survivors, and shown every signature that it might accept."""
    names, sessions, opened = "abc", masked("abc"), set()
    lists = [list(some) for size in (2, 3) for some in combinations(names, size)]
    for story in product(lists, repeat=len(names)):
        told, states, signatures = dict(zip(names, story, strict=True)), dict(sessions), {}
        for name, survivors in told.items():
            if len(survivors) < len(names):
                with suppress(Objection):
                    order = Confirm(survivors=survivors)
                    confirmed = contributor.confirm(states[name], order, IDENTITIES[name])
                    states[name], signatures[name] = confirmed
        given = []
        for name, survivors in told.items():
            with suppress(Objection):
                order = Unmask(survivors=survivors, signatures=signatures)
                given += contributor.unmask(states[name], order).values()
        for victim in names:
            held = zip(*(session.shares[victim] for session in sessions.values()), strict=True)
            of_key, of_mask = (sum(share in given for share in shares) >= 2 for shares in held)
            opened.add((of_key, of_mask))
    assert opened == {(False, False), (True, False), (False, True)}


def test_secure_masks_cancel_only_between_silos_that_were_given_the_same_work():
    def pairwise(work, scale):
        owns, order = advertised("ab")
        a, for_b = contributor.deal_shares(owns["a"], order, "work")
        b, for_a = contributor.deal_shares(owns["b"], order, work)
        a = contributor.take_shares(a, Mask(sealed={"b": for_a["a"]}, scale=SCALE))
        b = contributor.take_shares(b, Mask(sealed={"a": for_b["b"]}, scale=scale))
        return [list(contributor.masks(session, 32))[1] for session in (a, b)]

    (first, plus), (second, minus) = pairwise("work", SCALE)
    assert first == second and (plus, minus) == (1, -1)
    for other in (pairwise("other work", SCALE), pairwise("work", Scale(bits=16, steps=[9.0]))):
        assert other[0][0] != other[1][0]


def test_a_secure_secret_needs_the_threshold_of_shares():
    secret, names = contributor.new_secret(), list("abcde")
    shares = primitives.split(secret, 3, names)
    for size in (2, 3):
        for some in combinations(names, size):
            found = primitives.combine({name: shares[name] for name in some}, size, names)
            assert (found == secret) == (size == 3)
