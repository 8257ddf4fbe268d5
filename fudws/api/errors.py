"""Every failure that a user can put right reaches them as a FudwsError."""

from collections.abc import Iterator
from contextlib import contextmanager

from fudws_core.errors import FudwsError, explain, missing_extra


@contextmanager
def our_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FudwsError(explain(error)) from error
    except ModuleNotFoundError as error:
        if (message := missing_extra(error)) is None:
            raise
        raise FudwsError(message) from None
