"""Which files an argument such as `--inputs` names: `[NAME=]PATH[#N]`, where PATH is a file or a folder."""

import os
import re
from pathlib import Path
from typing import NamedTuple

RAW_SUFFIXES = (".bin", ".raw")
ONE_TENSOR_SUFFIXES = (".npy", ".pb", *RAW_SUFFIXES)


class Argument(NamedTuple):
    name: str  # of the input or output that the file is for; empty if the file must say
    path: Path
    choice: int | None  # one of the several sets of values that it holds

    @staticmethod
    def parse(given: str | os.PathLike[str], folder: Path = Path()) -> "Argument":
        """Names and paths may both hold `=` and `#`, so the reading that names an existing file wins."""
        text = os.fspath(given)
        splits = [("", text), *((text[: x.start()], text[x.end() :]) for x in re.finditer("(?<=.)=", text))]
        readings = []
        for name, rest in splits:
            readings.append(Argument(name, _path(rest), None))
            if numbered := re.fullmatch(r"(.+)#([0-9]{1,9})", rest):
                readings.append(Argument(name, _path(numbered[1]), int(numbered[2])))
        found = (x for x in readings if x.path != Path() or text.endswith((".", "/")))  # not "x=" or ""
        plain = re.fullmatch(r"([^=/\\]+)=(.+)", text)  # if none exists, this is the file to complain of
        missing = Argument(plain[1], Path(plain[2]), None) if plain else Argument("", Path(text), None)
        return next((x for x in found if os.path.exists(folder / x.path)), missing)

    def at(self, path: Path) -> str | Path:
        """The same argument, for a file that lies elsewhere."""
        if not self.name and self.choice is None:
            return path
        return f"{self.name and self.name + '='}{path}{'' if self.choice is None else f'#{self.choice}'}"


def _path(text: str) -> Path:
    """No shell expands the `~` of `x=~/x.npy` for us."""
    return Path(text if os.path.exists(text) or "\0" in text else os.path.expanduser(text))  # noqa: PTH111


def files_by_folder(folder: Path) -> dict[Path, list[Path]]:
    """Those of its `test_data_set_N` folders; or else its own; or else those of all its subfolders."""
    inner = [each for each in _listed(folder) if os.path.isdir(each)]
    data_sets = [each for each in inner if each.name.lower().startswith("test_data_set")]
    for folders in (data_sets, [folder], inner):
        if found := {each: files for each in folders if (files := _tensor_files(each))}:
            return found
    return {}


def files_below(folder: Path) -> list[Path]:
    """Its own, and those of its subfolders at any depth."""
    inner = (each for each in _listed(folder) if os.path.isdir(each) and not each.is_symlink())
    files = [*_tensor_files(folder), *(file for each in inner for file in files_below(each))]
    return [each for each in files if each.suffix.lower() != ".json"] or files


def _tensor_files(folder: Path) -> list[Path]:
    """JSON counts only where there is nothing else, as it is more often a list of labels or settings."""
    files = [each for each in _listed(folder) if not os.path.isdir(each)]
    binary = [each for each in files if each.suffix.lower() in (".npz", *ONE_TENSOR_SUFFIXES)]
    return binary or [each for each in files if each.suffix.lower() == ".json"]


def _listed(folder: Path) -> list[Path]:
    """Without hidden files, and with input_10 after input_2."""

    def natural(path: Path) -> str:
        return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), path.name)

    try:
        names = sorted(each for each in folder.iterdir() if not each.name.startswith((".", "__MACOSX")))
    except OSError:
        return []
    return sorted(names, key=natural)


def arguments_in(given: object) -> list[Argument]:
    if isinstance(given, list | tuple):
        return [argument for each in given for argument in arguments_in(each)]
    return [Argument.parse(given)] if isinstance(given, str | os.PathLike) and os.fspath(given) else []


def files_of(*given: object) -> list[Path]:
    """The files that these values of `inputs`, `expected` or `calibration` may read. It never raises."""
    files: list[Path] = []
    for _, path, _ in arguments_in(given):
        groups = files_by_folder(path).values() if os.path.isdir(path) else [[path]]
        files += (file for group in groups for file in group)
    return list(dict.fromkeys(files))
