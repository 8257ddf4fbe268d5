"""The one error that users see, and words for messages."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches

REMEDIES = {
    errno.ENOSPC: "Free some space and run the command again.",
    errno.EDQUOT: "Free some space and run the command again.",
    errno.EACCES: "Change its permissions, or run the command as its owner.",
    errno.EROFS: "Give a place that can be written to.",
}
EXTRAS = {
    **dict.fromkeys(("sklearn", "mlxtend"), "demo"),
    **dict.fromkeys(("matplotlib", "jinja2"), "reports"),
    **dict.fromkeys(("onnx", "onnxruntime", "onnxscript"), "onnx"),
    "tensorboard": "tensorboard",
    **dict.fromkeys(("python_multipart", "prometheus_client"), "coordinator"),
}


class FudwsError(Exception):
    """A failure whose message names the cause and the remedy. Shown without a traceback."""


def missing_extra(error: ModuleNotFoundError) -> str | None:
    """What to do, if the module is one of an extra's."""
    extra = EXTRAS.get(str(error.name).split(".")[0])
    return extra and f"This needs {error.name}. Install fudws with its '{extra}' extra."


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name and lists the choices."""
    by_lower_case = {choice.lower(): choice for choice in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1)
    hint = f"Did you mean '{by_lower_case[nearest[0]]}'? " if nearest else ""
    return f"{hint}Choose from: {', '.join(sorted(by_lower_case.values()))}."


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def explain(error: FudwsError | OSError) -> str:
    if not isinstance(error, OSError):
        return str(error)
    place = f": {error.filename}" if error.filename else ""
    remedy = REMEDIES.get(error.errno or 0, "Check that path." if error.filename else "")
    return f"{error.strerror or error}{place}. {remedy}".rstrip()
