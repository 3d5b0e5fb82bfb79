"""Reads the file that adds another library as a column; rival.example.toml shows the format."""

import re
import tomllib
from pathlib import Path
from typing import Any

from harness.configurations import Configuration, preloadable
from harness.errors import UsageError

_REQUIRED = ("name", "library", "durability")
_TYPES: dict[str, type] = {
    **dict.fromkeys(_REQUIRED, str),
    "medium": str,
    "private_pages": bool,
    "environment": dict,
}
_TYPE_NAMES = {str: "a string", bool: "true or false", dict: "a table"}


def _validate(table: dict[str, Any]) -> None:
    for key, value in table.items():
        if key not in _TYPES:
            raise UsageError(f"unknown key '{key}'; the keys are {', '.join(_TYPES)}")
        if not isinstance(value, _TYPES[key]):
            raise UsageError(f"'{key}' must be {_TYPE_NAMES[_TYPES[key]]}")
    for key in _REQUIRED:
        if not table.get(key):
            raise UsageError(f"'{key}' is missing")
    if not re.fullmatch(r"[A-Za-z0-9][\w.+-]*", table["name"]):
        raise UsageError("'name' must be one word, of letters, digits and _ . + -")
    for variable, value in table.get("environment", {}).items():
        if variable == "LD_PRELOAD":
            raise UsageError("'library' sets LD_PRELOAD, so 'environment' must not")
        if not re.fullmatch(r"\w+", variable):
            raise UsageError(f"'{variable}' cannot be the name of a variable")
        if not isinstance(value, str):
            raise UsageError(f"'environment.{variable}' must be a string")


def load(path: Path) -> Configuration:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        _validate(table)
        library = preloadable(path.parent / table["library"])
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, UsageError) as error:
        raise UsageError(f"{path}: {error}") from error
    environment = table.get("environment", {})
    has_store = any("{store}" in value for value in environment.values())
    return Configuration(
        table["name"],
        table["durability"],
        environment | {"LD_PRELOAD": library},
        store=table.get("medium", Configuration.store if has_store else "not stated"),
        private_pages=table.get("private_pages", False),
    )
