"""`deployment.toml`: where silos find the coordinator."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import field_validator

from fudws.runtime.coordinator.certificates import Certificates
from fudws_core.addresses import Address, parse_address
from fudws_core.errors import FudwsError
from fudws_core.files import write_atomically
from fudws_core.settings import Options, Settings, setting
from server_app.workspace import Workspace


class Deployment(Options):
    addresses: list[str] = setting(
        ...,
        "HOST:PORT that silos dial. The certificate carries every one, and kits name the first.",
        min_length=1,
    )
    listen: str = setting(
        "",
        "Where the Fleet API binds. Empty is the first address's port on every interface, or on "
        "loopback alone if all the addresses are loopback.",
    )

    @field_validator("addresses")
    @classmethod
    def must_be_dialable(cls, texts: Sequence[str]) -> list[str]:
        addresses = [parse_address(text) for text in texts]
        if any(address.ip and address.ip.is_unspecified for address in addresses):
            raise ValueError("give the name or address that silos dial, not one to listen on")
        return list(dict.fromkeys(map(str, addresses)))

    @field_validator("listen")
    @classmethod
    def must_be_an_address(cls, text: str) -> str:
        return text and str(parse_address(text))

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        if not workspace.deployed:
            raise FudwsError(
                f"{workspace.folder} is a simulated federation, which no silo dials. "
                "`fudws init --classes ... --address ...` makes a deployed one."
            )
        return cls.read(workspace.folder / "deployment.toml")

    def save(self, workspace: Workspace) -> None:
        write_atomically(workspace.folder / "deployment.toml", self.to_toml().encode())

    @property
    def dialled(self) -> list[Address]:
        return [parse_address(text) for text in self.addresses]

    @property
    def bound(self) -> Address:
        if self.listen:
            return parse_address(self.listen)
        first = self.dialled[0]
        if all(address.is_loopback for address in self.dialled):
            return first if first.ip else Address("127.0.0.1", first.port)
        return Address("0.0.0.0", first.port)


def create_deployment(
    folder: Path, settings: Settings, classes: list[str], addresses: list[str]
) -> None:
    deployment = Deployment.parse({"addresses": addresses}, "--address")
    if settings.silos_per_domain > 1:
        raise FudwsError("silos-per-domain is for simulation. Use `fudws silo add --domain`.")
    from server_app.workspace.create import new_workspace  # it imports torch

    with new_workspace(folder, settings, classes, deployed=True) as workspace:
        deployment.save(workspace)
        certificates = Certificates(workspace.folder)
        certificates.create_authority()
        certificates.issue(deployment.dialled)
