"""Every method by name. Each is imported only when it is asked for."""

from fudws_core.errors import FudwsError, suggest
from fudws_core.importing import import_object
from fudws_core.methods.base import Method

METHODS = {
    "solo": "fudws_core.methods.solo:METHOD",
    "fudws": "fudws_core.methods.fudws:METHOD",
    "standby": "fudws_core.methods.standby:METHOD",
    "retrain": "fudws_core.methods.retrain:METHOD",
    "retrain-short": "fudws_core.methods.solo:WITHOUT_SOLO_MODELS",
    "retrain-fast": "fudws_core.methods.retrain_fast:METHOD",
    "fudws-paper": "fudws_core.methods.fudws_paper:METHOD",
    "finetune": "fudws_core.methods.finetune:METHOD",
    "random-mask": "fudws_core.methods.random_mask:METHOD",
    "rapid-retrain": "fudws_core.methods.rapid_retrain:METHOD",
    "federaser": "fudws_core.methods.federaser:METHOD",
    "not": "fudws_core.methods.negation:METHOD",
}
# These build a model anew, so they take out any leaver and any removed image.
REBUILDING = ("solo", "retrain")
# `fudws compare` has these too. They are not in the app bundle that hospitals approve.
NEED_THE_LEAVER = ("increase-loss", "class-pruning", "fedsalun", "fedosd")


def find_method(name: str) -> Method:
    """A listed method, or the user's own `module:object`."""
    if name in NEED_THE_LEAVER:
        raise FudwsError(
            f"'{name}' needs the leaver's images, which are out of bounds once it has asked to "
            "leave. It runs only in `fudws compare`. Choose another, or leave out --method."
        )
    if name not in METHODS and ":" not in name:
        raise FudwsError(f"There is no method '{name}'. {suggest(name, METHODS)}")
    method = import_object(METHODS.get(name, name))
    if not isinstance(method, Method):
        raise FudwsError(f"'{name}' is not a method. Name a fudws_core.methods.base.Method.")
    return method
