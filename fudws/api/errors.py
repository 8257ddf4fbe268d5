"""Every failure that a user can put right reaches them as a FudwsError."""

from collections.abc import Iterator
from contextlib import contextmanager

from fudws_core.errors import FudwsError, explain

EXTRAS = {
    "sklearn": "demo",
    "mlxtend": "demo",
    "matplotlib": "reports",
    "jinja2": "reports",
}


@contextmanager
def our_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FudwsError(explain(error)) from error
    except ModuleNotFoundError as error:
        if (extra := EXTRAS.get(str(error.name).split(".")[0])) is None:
            raise
        raise FudwsError(
            f"This needs {error.name}. Install fudws with its '{extra}' extra."
        ) from None
