"""Reading the files that users write, with one clear message for each way they go wrong."""

import contextlib
import difflib
import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator, model_validator

from harness.errors import InputError, as_input_error

MAX_YAML_BYTES = 1 << 20
MAX_YAML_NODES = 200_000
MAX_FOLDER_DEPTH = 100

Model = TypeVar("Model", bound=BaseModel)


def unknown_name(what: str, name: object, known: Iterable[str]) -> str:
    choices = sorted(known)
    close = difflib.get_close_matches(str(name).lower(), [choice.lower() for choice in choices], n=1)
    if close:
        meant = next(choice for choice in choices if choice.lower() == close[0])
        return f"unknown {what} '{name}'; did you mean '{meant}'?"
    return f"unknown {what} '{name}'; known: {', '.join(choices) or 'none'}"


def composed(name: str) -> str:
    """macOS spells an accented letter as two characters, where keyboards and other systems give one."""
    return unicodedata.normalize("NFC", name)


def folded(name: str) -> str:
    return composed(composed(name).casefold())


def as_stored(path: Path) -> Path:
    """The path with each name in the Unicode form that it has on disk."""
    if os.path.lexists(path) or str(path).isascii():
        return path
    folder = as_stored(path.parent) if len(path.parts) < MAX_FOLDER_DEPTH else path.parent
    forms = (path.name, composed(path.name), unicodedata.normalize("NFD", path.name))
    return next(filter(os.path.lexists, (folder / form for form in forms)), folder / path.name)


def find_yaml(folder: Path, stem: str) -> Path | None:
    """STEM.yaml or STEM.yml in any letter case, so that a default never stands in for the user's file."""
    found = sorted(path for path in folder.glob("*") if path.name.lower() in (f"{stem}.yaml", f"{stem}.yml"))
    if len({path.resolve() for path in found}) > 1:
        raise InputError(f"{found[0]} and {found[1].name} both exist, and only one can count; remove one")
    return found[0] if found else None


class UserModel(BaseModel):
    """Settings that refuse a key they do not know."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data if isinstance(data, dict) else ():
            if key not in known:
                raise ValueError(unknown_name("key", key, known))
        return data

    @field_validator("*", mode="before")
    @classmethod
    def _choice_in_any_case(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, str):
            return value
        choices = (part for part in cls._allowed(info) if isinstance(part, str))
        return next((choice for choice in choices if choice.lower() == value.lower()), value)

    @field_validator("*", mode="before")
    @classmethod
    def _yes_is_no_number(cls, value: Any, info: ValidationInfo) -> Any:
        """pydantic takes it for 1, so that `back_pressure: yes` would be 1 %."""
        if value is True and any(part in (int, float) for part in cls._allowed(info)):
            raise ValueError("must be a number, not yes, on or true")
        return value

    @classmethod
    def _allowed(cls, info: ValidationInfo) -> Iterator[object]:
        return _alternatives(cls.model_fields[str(info.field_name)].annotation)


def _alternatives(annotation: object) -> Iterator[object]:
    """The types that an annotation is made of, and the words of a Literal."""
    yield annotation
    for part in get_args(annotation):
        yield from _alternatives(part)


def validate(model: type[Model], data: object, where: object) -> Model:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        causes = [
            ": ".join(filter(None, (".".join(map(str, e["loc"])), _cause(e["type"], e["msg"]))))
            for e in error.errors()
        ]
        raise InputError(f"{where}: {'; '.join(causes[:5])}") from None


def _cause(kind: str, message: str) -> str:
    return "must have keys and values" if kind == "model_type" else message.removeprefix("Value error, ")


def read_bytes(path: Path, limit: int) -> bytes:
    with as_input_error(path), path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise InputError(f"{path}: larger than the limit of {limit:,} bytes")
    return data


def read_yaml(path: Path) -> object:
    with _yaml_errors(path):
        return yaml.safe_load(checked_yaml(path))


def checked_yaml(path: Path) -> bytes:
    """The file, unless its aliases expand too far or it repeats a key, of which PyYAML keeps the last."""
    data = read_bytes(path, MAX_YAML_BYTES)
    with _yaml_errors(path):
        pending = [yaml.compose(data, yaml.SafeLoader)]
    for _ in range(MAX_YAML_NODES):
        if not pending:
            return data
        node = pending.pop()
        if isinstance(node, yaml.SequenceNode):
            pending += node.value
        elif isinstance(node, yaml.MappingNode):
            _refuse_repeated_keys(node, path)
            pending += [part for pair in node.value for part in pair]
        elif node and "\0" in node.value:  # no path or command can hold one
            raise InputError(
                f"{path}, line {node.start_mark.line + 1}: \\0 between double quotes is a NUL character; "
                "use single quotes"
            )
        if len(pending) > MAX_YAML_NODES:
            break
    raise InputError(f"{path}: more than the limit of {MAX_YAML_NODES:,} values, with its aliases expanded")


def _refuse_repeated_keys(mapping: yaml.MappingNode, path: Path) -> None:
    seen = set()
    for key in (key for key, _ in mapping.value if isinstance(key, yaml.ScalarNode)):
        if key.value in seen:
            raise InputError(f"{path}, line {key.start_mark.line + 1}: '{key.value}' appears twice")
        seen.add(key.value)


@contextlib.contextmanager
def _yaml_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (yaml.YAMLError, RecursionError, ValueError) as error:  # the last: a date that does not exist
        cause = " ".join(str(error).split()).replace('in "<byte string>",', "at")
        raise InputError(f"{path}: not valid YAML: {cause}") from None
