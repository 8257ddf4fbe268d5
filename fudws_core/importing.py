"""Users' own models, tasks and methods, named as `module:object`."""

import pkgutil
from typing import Any

from fudws_core.errors import FudwsError


def is_own_code(name: str) -> bool:
    return ":" in name


def import_object(reference: str) -> Any:
    try:
        return pkgutil.resolve_name(reference)
    except (ImportError, AttributeError, ValueError) as error:
        raise FudwsError(
            f"Cannot import '{reference}': {error}. Install its module or put it on PYTHONPATH."
        ) from None
