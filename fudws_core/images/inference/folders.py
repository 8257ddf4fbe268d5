"""Which folders are classes, patients and sides of the split."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from fudws_core.images.classes import class_key
from fudws_core.images.inference.findings import Findings
from fudws_core.images.inference.folder_names import (
    DOUBTFUL_CLASSES,
    VERSION_WORDS,
    Role,
    are_surely_ids,
    are_views,
    could_be_ids,
    role_of,
)
from fudws_core.images.words import letters_of, side_of, some

# So many folders with so few images each are more likely patients than classes.
MANY_CLASSES, FEW_IMAGES = 12, 6
# T1, G2 and the like are classes.
STAGE_LETTERS = set("cfgmnrt")


@dataclass
class Folder:
    """One that holds images, with a role for each name on its path."""

    path: str
    images: list[str]
    names: list[str]
    roles: list[Role]

    def name_of(self, role: Role) -> str:
        return self.names[self.roles.index(role)] if role in self.roles else ""


# The n-th undecided name of each folder that has one: the folder, and the name's position.
Level = list[tuple[Folder, int]]


def read_folders(
    images: Iterable[str], classes: Collection[str], findings: Findings
) -> list[Folder]:
    """`classes` are names, as `class_key` gives them, that are known to be classes."""
    by_path = defaultdict(list)
    for name in images:
        by_path[name.rpartition("/")[0]].append(name)
    folders = [
        Folder(path, own, path.split("/") if path else [], []) for path, own in by_path.items()
    ]
    roles = {name: role_of(name) for name in {name for f in folders for name in f.names}}
    for folder in folders:
        folder.roles = [Role.NAME if class_key(n) in classes else roles[n] for n in folder.names]
    _settle_sides(folders)
    label_level = _known_classes(folders, classes) or _label_level(_levels(folders), findings)
    _assign(label_level, Role.LABEL)
    for level in _levels(folders):
        if len(_names(level)) > 1 and _holds_ids(level, label_level, findings):
            _assign(level, Role.PATIENT)
    for folder in folders:
        _keep_one_patient(folder)
    return folders


def _settle_sides(folders: list[Folder]) -> None:
    """Unless there are both sides, 'train' is a wrapper or, beside other names, a class."""
    places = [(f, at) for f in folders for at, role in enumerate(f.roles) if role is Role.SIDE]
    everywhere = Counter((at, f.names[at]) for f, at in places)
    for folder, at in places:
        if everywhere[at, folder.names[at]] == len(folders):
            folder.roles[at] = Role.WRAPPER
    places = [(folder, at) for folder, at in places if folder.roles[at] is Role.SIDE]
    if {side_of(folder.names[at]) for folder, at in places} == {"train"}:
        parents = {
            (*f.names[:at],) for f in folders for at, r in enumerate(f.roles) if r is Role.NAME
        }
        for folder, at in places:
            is_class = (*folder.names[:at],) in parents and folder.names[at].lower() == "train"
            folder.roles[at] = Role.NAME if is_class else Role.SIDE
    for folder in folders:  # in training_data/val/ the inner name counts
        sides = [at for at, role in enumerate(folder.roles) if role is Role.SIDE]
        for at in sides[:-1]:
            folder.roles[at] = Role.WRAPPER


def _levels(folders: list[Folder]) -> list[Level]:
    levels: dict[int, Level] = defaultdict(list)
    for folder in folders:
        undecided = [at for at, role in enumerate(folder.roles) if role is Role.NAME]
        # Unpacking a zip file often repeats a name.
        undecided = [at for at in undecided if folder.names[at] not in folder.names[:at]]
        for depth, at in enumerate(undecided):
            levels[depth].append((folder, at))
    return list(levels.values())


def _names(level: Level) -> list[str]:
    return sorted({folder.names[at] for folder, at in level})


def _assign(level: Level, role: Role) -> None:
    for folder, at in level:
        folder.roles[at] = role


def _holds_ids(level: Level, label_level: Level, findings: Findings) -> bool:
    names = _names(level)
    if are_views(names) or (label_level and _renames(label_level, level)):
        return False
    if are_surely_ids(names) or not (label_level and could_be_ids(names)):
        return are_surely_ids(names)
    # Short numbers are patients if each has one class, but not if each class has its own 1 and 2.
    if len({(folder.name_of(Role.LABEL), folder.names[at]) for folder, at in level}) == len(names):
        return True
    if not findings.classes:
        findings.doubt(
            level[0][0].path,
            f"the folders {some(names)} may be patients (put {{patient}} in their place in paths) "
            "or mere containers (put *)",
        )
    return False


def _renames(upper: Level, lower: Level) -> bool:
    """Whether the two levels split the images in just the same way."""
    above = {folder.path: folder.names[at] for folder, at in upper}
    pairs = {(above.get(folder.path), folder.names[at]) for folder, at in lower}
    return len(pairs) == len({first for first, _ in pairs}) == len(_names(lower))


def _known_classes(folders: list[Folder], classes: Collection[str]) -> Level:
    """The folders named after a known class, and their neighbours, which are unknown classes."""
    level: Level = []
    for folder in folders:
        known = [at for at, name in enumerate(folder.names) if class_key(name) in classes]
        level += [(folder, at) for at in known[:1]]
    depths, found = {at for _, at in level}, {folder.path for folder, _ in level}
    for folder in folders:
        if folder.path not in found:
            undecided = [at for at, role in enumerate(folder.roles) if role is Role.NAME]
            level += [(folder, at) for at in undecided if at in depths][-1:]
    # Patients 0, 1 and 2 may lie above the classes 0 and 1.
    wholly = [own for own in _levels(folders) if {*map(class_key, _names(own))} <= {*classes}]
    return next((own for own in wholly if len(own) == len(folders)), level)


def _label_level(levels: list[Level], findings: Findings) -> Level:
    varied = [level for level in levels if len(_names(level)) > 1]
    varied = varied[:1] + [level for level in varied[1:] if not _renames(varied[0], level)]
    varied = [level for level in varied if not are_views(_names(level))] or varied
    candidates = [level for level in varied if not could_be_ids(_names(level))]
    candidates = candidates or [level for level in varied if not are_surely_ids(_names(level))]
    if len(candidates) > 1:
        choices = " or ".join(
            f'{some(_names(level))} (paths = ["{"*/" * level[0][1]}{{label}}/**"])'
            for level in candidates
        )
        findings.doubt(candidates[0][0][0].path, f"the classes could be the folders {choices}")
    if candidates:
        return candidates[0]
    constant = [level for level in levels if len(_names(level)) == 1]
    return constant[-1] if constant else []


def _keep_one_patient(folder: Folder) -> None:
    found = [at for at, role in enumerate(folder.roles) if role is Role.PATIENT]
    found = found or [at for at, role in enumerate(folder.roles) if role is Role.STUDY]
    # In p10/p10000032/ the first only sorts the patients.
    if len(found) > 1 and folder.names[found[1]].startswith(folder.names[found[0]]):
        is_shard = folder.names[found[1]].removeprefix(folder.names[found[0]]).isdecimal()
        if is_shard:
            folder.roles[found.pop(0)] = Role.WRAPPER
    for at in found:
        folder.roles[at] = Role.PATIENT if at == found[0] else Role.WRAPPER


def doubt_class_folders(folders: list[Folder], findings: Findings) -> None:
    """Ask whether the reading explains the folders that it takes for classes."""
    counts = Counter[str]()
    depths: dict[str, dict[int, str]] = defaultdict(dict)  # side -> depth -> an example
    for folder in folders:
        counts[folder.name_of(Role.LABEL)] += len(folder.images)
        depths[folder.name_of(Role.SIDE)][folder.roles.index(Role.LABEL)] = folder.path
    if all(class_key(name) in findings.classes for name in counts):
        return
    for folder in folders:
        label = folder.name_of(Role.LABEL)
        if inner := [name for name in folder.names if name in counts and name != label]:
            findings.doubt(
                folder.path,
                f"its images could be of the class '{label}' or '{inner[0]}'. Give a pattern for "
                "that folder in paths, or add it to leave-out",
            )
            break
    for paths in depths.values():
        if len(paths) > 1:
            findings.doubt(
                min(paths.values()),
                f"class folders lie at different depths, as {some(paths.values())} do. Give a "
                "pattern for each in paths, or add the folders that are not classes to leave-out",
            )
    are_many = len(counts) >= MANY_CLASSES and counts.total() <= FEW_IMAGES * len(counts)
    are_codes = len(counts) > 2 and could_be_ids(counts)
    if are_many or (are_codes and not letters_of(" ".join(counts)) <= STAGE_LETTERS):
        findings.doubt(
            folders[0].path,
            f"the folders {some(counts)} may be classes (give them with --classes), or patients "
            "whose classes a table must give",
        )
    for name in counts:
        if letters_of(name) & DOUBTFUL_CLASSES and letters_of(name) <= DOUBTFUL_CLASSES:
            findings.doubt(name, f'this may be a class, or a folder to leave-out ("**/{name}/**")')
    by_side = defaultdict(set)
    for folder in folders:
        by_side[side_of(folder.name_of(Role.SIDE))].add(class_key(folder.name_of(Role.LABEL)))
    if by_side["train"] and by_side["test"] and by_side["test"].isdisjoint(by_side["train"]):
        findings.doubt(
            folders[0].path,
            f"the held-out folders {some(sorted(by_side['test']))} are no class of the training "
            "side. They may be patients, or classes under other names",
        )


def doubt_repeated_images(folders: list[Folder], findings: Findings) -> None:
    """Folds that each have both sides, and versions of the images, hold every image again."""
    folds = defaultdict(set)
    versions: dict[frozenset[str], str] = {}
    for folder in folders:
        if Role.FOLD in folder.roles:
            folds[folder.name_of(Role.FOLD)].add(side_of(folder.name_of(Role.SIDE)))
        wrappers = [n for n, r in zip(folder.names, folder.roles, strict=True) if r is Role.WRAPPER]
        words = frozenset(word for name in wrappers for word in letters_of(name) & VERSION_WORDS)
        versions.setdefault(words - {"dicom", "dcm"}, folder.path)
    if len(folds) > 1 and all({"train", "test"} <= sides for sides in folds.values()):
        findings.doubt(
            min(folds),
            f"each of the folds {some(folds)} has its own train and test images. Choose one, and "
            f'add the others to leave-out, as in "**/{max(folds)}/**"',
        )
    elif len(folds) > 1:
        findings.notes.append(f"The folds {some(folds)} are read together.")
    if len(versions) > 1:
        findings.doubt(
            max(versions.values()),
            f"the folders {some(versions.values())} may hold versions of the same images (add all "
            "but one to leave-out), or different images",
        )


def patterns_for(folders: list[Folder], file_names: list[str], with_labels: bool) -> list[str]:
    """One pattern for each kind of path. Those that spell out more folders come first."""
    used = {Role.SIDE, Role.PATIENT} | ({Role.LABEL} if with_labels else set())
    kinds = defaultdict(list)
    for folder in folders:
        kinds[tuple(role if role in used else None for role in folder.roles)].append(folder.names)
    patterns = []
    for roles, paths in kinds.items():
        names = [set(level) for level in zip(*paths, strict=True)]
        parts = [
            role.value if role else own.pop() if len(own) == 1 and "{" not in min(own) else "*"
            for role, own in zip(roles, names, strict=True)
        ]
        patterns.append("".join(f"{part}/" for part in parts))
    patterns.sort(key=lambda pattern: (pattern.count("{") + pattern.count("*"), pattern))
    return [pattern + name for pattern in patterns for name in file_names]
