"""Whether a federation's rounds are secure sums. No torch here."""

from fudws_core.settings import Settings
from server_app.workspace.history import History

# With two, each silo can work out the other's weights from the model.
SECURE_FROM_SILOS = 3


def has_secure_sums(history: History, settings: Settings) -> bool:
    """Leavers count, so that no erasure takes the protection from those who stay."""
    if not history.created.deployed or settings.secure_sums == "off":
        return False
    return settings.secure_sums == "on" or len(history.silos) >= SECURE_FROM_SILOS
