"""The base of everything that is stored or sent as JSON."""

from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from fudws_core.errors import FudwsError

Fraction = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0, le=10**9)]


class Record(BaseModel):
    # A quick command would otherwise spend its time building validators that it never uses.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


Stored = TypeVar("Stored")


def read_json(path: Path, kind: type[Stored], remedy: str) -> Stored:
    try:
        return TypeAdapter(kind).validate_json(path.read_bytes())
    except ValidationError:
        raise FudwsError(f"{path} is damaged, or from a newer fudws. {remedy}") from None
