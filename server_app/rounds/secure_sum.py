"""The coordinator's side of a secure sum. docs/secure-sums.md has the protocol."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from fudws_core.errors import FudwsError
from fudws_core.protocol import Job
from fudws_core.sums import primitives
from fudws_core.sums.fixed_point import Codes, FixedPoint, agree_on_scale
from fudws_core.sums.messages import (
    FEWEST_CONTRIBUTORS,
    Confirm,
    Mask,
    Peer,
    ShareKeys,
    SumReply,
    SumStep,
    Unmask,
    threshold_of,
)
from fudws_core.weights import Weights
from server_app.rounds.aggregation import NoQuorum, absences
from server_app.rounds.conversation import Conversation
from server_app.rounds.replies import MALFORMED, Answer

LEFT_OUT = "was not in this round's first try, so a second sum would reveal its weights"
ONE_SILO = ' To go on with one silo, whose weights are then seen, set secure-sums = "off".'
UNKNOWN = "is not enrolled"
NEEDS_THE_SAME_SILOS = (
    "The round was discarded. It was summed once before it was interrupted, and a second sum "
    "without those silos would reveal their weights. Run the command again when they are back, or "
    "forget them. `fudws forget --allow-missing` finishes an erasure all the same."
)


def opened_before(opened: Mapping[str, Mapping[str, list[str]]], name: str) -> list[str]:
    """Who was in this round's sum, as most silos remember it. Empty if it is a new round."""
    memories = Counter(tuple(own[name]) for own in opened.values() if name in own)
    return list(max(sorted(memories), key=memories.__getitem__, default=()))


class SecureSum:
    """One round's sum. It is made before the job is sent, as the job's message deals the keys."""

    def __init__(self, conversation: Conversation, silos: Sequence[str], name: str) -> None:
        self.conversation = conversation
        keys, self.missing = conversation.take_round_keys(silos)
        if first_try := opened_before(conversation.opened, name):
            if away := {s: self.missing.get(s, UNKNOWN) for s in first_try if s not in keys}:
                raise NoQuorum(absences(away) + NEEDS_THE_SAME_SILOS)
            self.missing |= dict.fromkeys(keys.keys() - first_try, LEFT_OUT)
            keys = {silo: keys[silo] for silo in first_try}
        self.is_second_try = bool(first_try)
        # A silo that wants more contributors than there are must not hold up the others.
        while fussy := [silo for silo in keys if keys[silo].least_contributors > max(len(keys), 2)]:
            least = keys.pop(fussy[0]).least_contributors
            self.missing[fussy[0]] = f"needs {least} silos in a sum, under its policy"
        enrolled = conversation.workspace.history.silos
        peers = [Peer(identity=enrolled[s].public_key or "", keys=keys[s]) for s in sorted(keys)]
        self.order, self.threshold = ShareKeys(round=name, peers=peers), threshold_of(peers)
        self.keys = {silo: keys[silo] for silo in sorted(keys)}
        self.present = list(self.keys)
        self._check_enough(self.present)

    def open(
        self, answers: Mapping[str, Answer], like: Weights, job: Job, check: Callable[[], object]
    ) -> tuple[FixedPoint, Codes]:
        """`answers` are to the job. `check` raises if `self.missing` is too much for the round."""
        dealt = self._dealers(answers, like)
        check()
        self._check_enough(dealt)
        weights = {
            s: a.reply.results[0].weight for s, a in answers.items() if s in dealt and a.reply
        }
        scale = agree_on_scale(like, job, [(weights[s], dealt[s].magnitudes) for s in dealt])
        fixed_point, context = FixedPoint(like, scale), ""
        total, self.present = fixed_point.zeros(), []
        orders = {
            silo: Mask(sealed={d: dealt[d].sealed[silo] for d in dealt if d != silo}, scale=scale)
            for silo in dealt
        }
        for silo, reply, masked in self._ask(orders, self.missing):
            if len(masked) == fixed_point.size and reply.context:
                fixed_point.add(total, masked)
                self.present, context = sorted([*self.present, silo]), reply.context
            else:
                self.missing[silo] = MALFORMED
        check()
        self._check_enough(self.present)

        for mask, sign in self._masks(list(dealt), context, fixed_point.size):
            fixed_point.add(total, mask, -sign)
        if not fixed_point.is_sound(total):
            raise FudwsError(
                "The round was discarded: its secure sum is damaged, so one of "
                f"{', '.join(self.present)} is faulty. Run the command again."
            )
        return fixed_point, total

    def _dealers(self, answers: Mapping[str, Answer], like: Weights) -> dict[str, SumReply]:
        dealt = {}
        for silo in self.keys:
            answer = answers.get(silo, Answer(None, "is offline"))
            own = answer.reply and answer.reply.sum
            if answer.problem:
                self.missing[silo] = answer.problem
            elif own and len(own.magnitudes) == len(like) and {*own.sealed, silo} == {*self.keys}:
                dealt[silo] = own
            else:
                self.missing[silo] = MALFORMED
        return dealt

    def _masks(self, dealers: list[str], context: str, size: int) -> Iterator[tuple[bytes, int]]:
        """All that the survivors added and that has not cancelled, with its sign."""
        survivors, signatures = self.present, {}
        # A silo that drops out from here on is in the sum all the same.
        late: dict[str, str] = {}
        if survivors != dealers:
            confirmed = self._ask(dict.fromkeys(survivors, Confirm(survivors=survivors)), late)
            signatures = {silo: own.signature for silo, own, _ in confirmed if own.signature}
            self._check_enough(signatures, late)
        order = Unmask(survivors=survivors, signatures=signatures)
        replies = self._ask(dict.fromkeys(signatures or survivors, order), late)
        shares = {silo: own.shares for silo, own, _ in replies if own.shares.keys() == {*dealers}}
        for silo in shares:
            self.conversation.opened[silo][self.order.round] = survivors
        self._check_enough(shares, late)
        for dealer in dealers:
            held = {silo: shares[silo][dealer] for silo in sorted(shares)}
            secret = primitives.combine(held, self.threshold, list(self.keys))
            if dealer in survivors:
                yield primitives.self_mask(secret, size), 1
                continue
            for silo in survivors:
                mask = primitives.pairwise_mask(secret, self.keys[silo].for_masks, context, size)
                yield mask, 1 if silo < dealer else -1

    def _ask(
        self, orders: Mapping[str, SumStep], missing: dict[str, str]
    ) -> Iterator[tuple[str, SumReply, bytes]]:
        for silo, answer in self.conversation.ask_for_sum(orders):
            if answer.problem or not (answer.reply and answer.reply.sum):
                missing[silo] = answer.problem or MALFORMED
            else:
                yield silo, answer.reply.sum, answer.masked

    def _check_enough(self, silos: Collection[str], late: Mapping[str, str] | None = None) -> None:
        if len(silos) < (needed := max(self.threshold, FEWEST_CONTRIBUTORS)):
            raise NoQuorum(
                f"{absences({**self.missing, **(late or {})})}The round was discarded: its secure "
                f"sum needs {needed} silos, and has {len(silos)}. Run the command again when the "
                "others are back." + (ONE_SILO if len(silos) == 1 else "")
            )
