"""Which silos a study has, and which of them leave. Importing it does not import torch."""

from pathlib import Path

from fudws.compare.records import Roles
from fudws.compare.spec import Study
from fudws_core.errors import FudwsError, suggest
from fudws_core.images import class_names, find_domains, merge_classes
from server_app.workspace.enrolment import check_name


def chosen_domains(study: Study) -> dict[str, Path]:
    found = find_domains(Path(study.data))
    for name in study.domains:
        if name not in found:
            raise FudwsError(f"There is no domain '{name}'. {suggest(name, found)}")
    return {name: path for name, path in found.items() if name in (study.domains or found)}


def silos_of(domain: str, count: int) -> list[str]:
    check_name(domain)
    return [domain] if count == 1 else [f"{domain}-{number + 1}" for number in range(count)]


def read_roles(study: Study) -> tuple[Roles, list[str]]:
    """And the class list. It decodes no image, so the command can check names at once."""
    sources = chosen_domains(study)
    classes = merge_classes(class_names(source) for source in sources.values())
    if study.target and study.target not in classes:
        raise FudwsError(f"There is no class '{study.target}'. {suggest(study.target, classes)}")
    domains = {name: silos_of(name, study.settings.silos_per_domain) for name in sources}
    named = {silo: [silo] for silos in domains.values() for silo in silos} | domains
    for name in study.leavers:
        if name not in named:
            raise FudwsError(f"There is no domain or silo '{name}'. {suggest(name, named)}")
    leaving = [silo for name in study.leavers for silo in named[name]]
    if len(set(leaving)) < len(leaving):
        raise FudwsError("A leaver is named twice, by itself or through its domain. Name it once.")
    staying = {name: [s for s in silos if s not in leaving] for name, silos in domains.items()}
    if not any(staying.values()):
        raise FudwsError("That would forget every domain. Leave at least one.")
    cast = Roles(
        remaining={name: silos for name, silos in staying.items() if silos},
        leavers={name: named[name] for name in study.leavers},
        triggers=list(study.triggers),
        target=classes.index(study.target) if study.target else 0,
    )
    return cast, classes
