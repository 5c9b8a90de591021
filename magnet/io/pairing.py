"""Finds which label belongs to which photograph, from the names that people give them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from magnet.errors import InputError
from magnet.io.listing import is_output

SPLITS = {"train": "train|training", "validation": "val|valid|validation", "test": "test|testing"}

# Folder names, without case, spaces, dashes or underscores. The first line that matches wins:
# beside another kind of label, `masks` holds fields of view.
_PHOTOGRAPH_FOLDERS = ("images", "image|imgs?|photos?|photographs?|pictures|originals?|fundus")
_LABEL_FOLDERS = (
    "labels",
    "label|groundtruths?|gts?|annotations?|manual1?|1stmanual|labelsah|segmentations?|targets?"
    "|vessels?|vessel(mask|label)s?",
    "masks?",
)
# Words that say what a file is, and not whose it is.
_LABEL_WORDS = "masks?|labels?|gt|ground.?truth|manual1?|1stho|ah|seg|segmentation|vessels?"
_PHOTOGRAPH_WORDS = "image|img|photo|fundus|original|training|test|jpe?g|jfif|png|tiff?|bmp"
_ANY_WORD = f"{_LABEL_WORDS}|{_PHOTOGRAPH_WORDS}"
_OUTER_WORDS = re.compile(rf"^(({_ANY_WORD})[ _.-])+|([ _.-]({_ANY_WORD}))+$")
_LABEL_NAME = re.compile(rf"(?i)^({_LABEL_WORDS})[ _.-]|[ _.-]({_LABEL_WORDS})$")
_EXTRA_NAME = re.compile(r"(?i)[ _.-](2ndho|manual2|vk|fov)$")  # second observers, and fields


@dataclass(frozen=True)
class Pair:
    image: Path
    label: Path
    home: Path  # the folder that holds both, or their two folders


@dataclass
class _Folder:
    path: Path
    files: list[Path] = field(default_factory=list)
    children: dict[str, "_Folder"] = field(default_factory=dict)

    def all_files(self) -> list[Path]:
        below = (file for child in self.children.values() for file in child.all_files())
        return [*self.files, *below]


def find_pairs(root: Path, pictures: Sequence[Path]) -> list[Pair]:
    """`pictures` are all those under `root`. Raises for a photograph among them with no label."""
    tree = _Folder(root)
    for picture in pictures:
        folder = tree
        for name in picture.relative_to(root).parent.parts:
            folder = folder.children.setdefault(name, _Folder(folder.path / name))
        folder.files.append(picture)
    return list(_search(tree))


def split_named(folder_name: str) -> str | None:
    matching = (
        split for split, names in SPLITS.items() if re.fullmatch(names, folder_name.lower())
    )
    return next(matching, None)


def _search(folder: _Folder) -> Iterator[Pair]:
    image_names = _children_named(folder, _PHOTOGRAPH_FOLDERS)
    label_names = _children_named(folder, _LABEL_FOLDERS)
    children = list(folder.children.values())
    if image_names and label_names:
        images = _only_child(folder, image_names)
        labels = _only_child(folder, label_names)
        photographs = [file for file in images.all_files() if not is_output(file.name)]
        yield from _match(photographs, images.path, labels.all_files(), labels.path, folder.path)
        # Any other folder beside them may be a copy or a draft.
        children = [child for child in children if split_named(child.path.name)]
    else:
        yield from _side_by_side(folder)
    for child in children:
        yield from _search(child)


def _children_named(folder: _Folder, patterns: Sequence[str]) -> list[str]:
    for pattern in patterns:
        found = [
            name
            for name in folder.children
            if re.fullmatch(pattern, re.sub("[ _-]", "", name.lower()))
        ]
        if found:
            return found
    return []


def _only_child(folder: _Folder, names: list[str]) -> _Folder:
    if len(names) > 1:
        raise InputError(f"{folder.path} has both {names[0]}/ and {names[1]}/; rename one")
    return folder.children[names[0]]


def _side_by_side(folder: _Folder) -> Iterator[Pair]:
    """`x.jpg` and `x_mask.png` in one folder. magnet's own masks there are no labels."""
    files = [
        file for file in folder.files if not (is_output(file.name) or _EXTRA_NAME.search(file.stem))
    ]
    labels = [file for file in files if _LABEL_NAME.search(file.stem)]
    photographs = [file for file in files if not _LABEL_NAME.search(file.stem)]
    if set(map(_subject_words, labels)) & set(map(_subject_words, photographs)):
        yield from _match(photographs, folder.path, labels, folder.path, folder.path)


def _subject_words(file: Path) -> str:
    return _OUTER_WORDS.sub("", file.stem.casefold())


def _match(
    photographs: list[Path], images: Path, labels: list[Path], label_folder: Path, home: Path
) -> Iterator[Pair]:
    def subfolder(file: Path, top: Path) -> str:
        return file.relative_to(top).parent.as_posix().casefold()

    # From the strictest to the loosest.
    keys: list[Callable[[Path, Path], object]] = [
        lambda file, top: (subfolder(file, top), file.stem),
        lambda file, top: (subfolder(file, top), _subject_words(file)),
        lambda file, top: _subject_words(file),
    ]
    chosen: dict[Path, Path] = {}
    for key in keys:
        taken = set(chosen.values())
        candidates = defaultdict(list)
        for label in labels:
            if label not in taken:
                candidates[key(label, label_folder)].append(label)
        waiting = {file: key(file, images) for file in photographs if file not in chosen}
        claims = Counter(waiting.values())
        for photograph, wanted in waiting.items():
            found = candidates[wanted]
            if len(found) > 1:
                raise InputError(f"{photograph} needs one label; found {found[0]} and {found[1]}")
            if found and (claims[wanted] == 1 or key is keys[0]):
                chosen[photograph] = found[0]
    for photograph in photographs:
        if photograph not in chosen:
            stem = photograph.stem
            raise InputError(
                f"{photograph} has no label of its own in {label_folder}; expected one named "
                f"like {stem}.png or {stem}_mask.png"
            )
        yield Pair(photograph, chosen[photograph], home)
