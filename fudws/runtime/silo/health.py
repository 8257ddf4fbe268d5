"""Whether a silo could do the coordinator's work: it is connected, and runs what it is sent."""

import math
import time
from contextlib import suppress

from fudws.runtime.flower.bundle import bundle_hash
from fudws_core.errors import FudwsError
from fudws_core.files import write_atomically
from fudws_core.policy import SiloHome

BEAT_SECONDS = 1


def remember_bundle(home: SiloHome, digest: str) -> None:
    with suppress(OSError):  # a full disk must not keep the silo from answering
        if not home.last_bundle.exists() or home.last_bundle.read_text() != digest:
            write_atomically(home.last_bundle, digest.encode())


def check_approval(home: SiloHome) -> str:
    """Until the coordinator has sent a bundle, expect that of the fudws installed here."""
    heard = home.last_bundle.exists()
    digest = home.last_bundle.read_text() if heard else bundle_hash()
    whose = "The coordinator's app bundle" if heard else "The installed app bundle"
    if digest in SiloHome(home.folder).policy.approved_bundles:
        return f"{whose}, {digest[:12]}, is approved."
    remedy = (
        "Run `fudws silo approve`."
        if digest == bundle_hash()
        else "It is of another release of fudws than the one installed here. Install the "
        "coordinator's release, then run `fudws silo approve`."
    )
    raise FudwsError(f"{whose}, {digest}, is not approved, so no task will run. {remedy}")


class Pulse:
    """Keeps `state/connected` fresh while the silo is fit for work. Health checks look at it."""

    def __init__(self, home: SiloHome) -> None:
        self.home, self.last_beat = home, -math.inf

    def beat(self) -> None:
        """Called whenever the coordinator answers."""
        if time.monotonic() - self.last_beat < BEAT_SECONDS:
            return
        self.last_beat = time.monotonic()
        with suppress(OSError):
            self.home.joined.touch()
            try:
                check_approval(self.home)
                self.home.connected.touch()
            except FudwsError:
                self.home.connected.unlink(missing_ok=True)
