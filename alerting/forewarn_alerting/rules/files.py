"""Finding the rule files that a config names."""

import glob
from pathlib import Path
from typing import Any

import forewarn_alerting
from forewarn_common.config.settings import BUILTIN, Config
from forewarn_common.config.yamlfile import read_yaml
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import shorten


def builtin_rule_files() -> list[Path]:
    package = Path(forewarn_alerting.__file__).parent
    # A wheel has the pack inside the package. A checkout has it at the top.
    return _in_folder(package / "builtin" if (package / "builtin").is_dir() else package.parents[1] / "rules")


def is_bundled(path: Path) -> bool:
    return path.resolve() in {file.resolve() for file in builtin_rule_files()}


def bundled_alerts(config: Config) -> set[str]:
    """Return the names of the bundled rules that the config loads."""
    files = (file for entry in config.alerter.rules for file in expand(entry, config.folder) if is_bundled(file))
    documents: list[Any] = [read_yaml(file).data for file in files]
    return {rule["alert"] for document in documents for group in document["groups"] for rule in group["rules"]}


def expand(entry: str, folder: Path) -> list[Path]:
    """Return the files meant by `builtin`, a file, a folder or a wildcard."""
    if entry == BUILTIN:
        return builtin_rule_files()
    paths = [folder / entry]
    try:
        if not paths[0].exists():
            paths = [folder / match for match in sorted(glob.glob(entry, root_dir=folder, recursive=True))]  # noqa: PTH207
        return [file for path in paths for file in (_in_folder(path) if path.is_dir() else [path])]
    except OSError as error:
        cause = f"cannot be read: {error.strerror}"
        raise InputError(
            Problem(shorten(str(folder / entry), 200), None, cause, "check the path and its permissions")
        ) from None


def expand_arguments(entries: list[str]) -> list[Path]:
    """Return the files meant on a command line. An entry that matches nothing stays, to be reported as unreadable."""
    return [file for entry in entries for file in expand(entry, Path()) or [Path(entry)]]


def configured_rule_files(config: Config) -> list[Path]:
    files, problems = [], []
    for index, entry in enumerate(config.alerter.rules):
        found = expand(entry, config.folder)
        files += found
        if not found:
            fix = f"paths start at {config.folder.absolute()}; `{BUILTIN}` names the bundled rules"
            problems.append(config.problem(("alerter", "rules", index), f"no rule file matches `{entry}`", fix))
    if problems:
        raise InputError(*problems)
    return files


def _in_folder(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.name[0] != "." and path.suffix.lower() in (".yml", ".yaml"))
