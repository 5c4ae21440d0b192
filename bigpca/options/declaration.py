"""What is said about an option, for the command line, the functions and the estimator alike."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from typing import TypeVar, get_args

from bigpca.options import parsers

T = TypeVar("T")


class Group(Enum):
    """The headings of `--help`, in order."""

    TASK = "This command"
    MODEL = "The model"
    PREPROCESSING = "Preprocessing"
    INPUT = "Reading the input"
    GATES = "Gates"
    OUTPUT = "Output"
    RESOURCES = "Resources"


class Storage(Enum):
    """What a model does with an option."""

    NOT_STORED = "not stored"
    STORED = "stored"  # it is the default of later commands on that model
    FIXED = "fixed"  # stored, and may not change when rows are added


@dataclass(frozen=True, kw_only=True)
class Declaration:
    help: str
    group: Group
    parse: Callable[[object], object]
    python_type: str  # for docstrings
    metavar: str | None = None  # for `--help`; None for a flag that takes no value
    choices: tuple[str, ...] = ()
    storage: Storage = Storage.NOT_STORED
    alias: str | None = None  # a second keyword
    repeatable: bool = False
    secret: bool = False


def option(default: T, declaration: Declaration) -> T:
    """A field of `Options`."""
    return field(default=default, metadata={Declaration: declaration}, repr=not declaration.secret)


def switch(help: str, group: Group, storage: Storage = Storage.NOT_STORED) -> bool:
    """A field for an option that is off unless it is given."""
    declaration = Declaration(
        help=help, group=group, parse=parsers.boolean, python_type="bool", storage=storage
    )
    return option(False, declaration)


def choice(
    literal: object, help: str, group: Group, storage: Storage = Storage.NOT_STORED
) -> Declaration:
    """For an option whose values are those of a `Literal` type."""
    choices = get_args(literal)
    return Declaration(
        help=help,
        group=group,
        parse=partial(parsers.one_of, choices),
        python_type="{" + ", ".join(f'"{name}"' for name in choices) + "}",
        metavar="|".join(choices),
        choices=choices,
        storage=storage,
    )


def value(
    parse: Callable[[object], object],
    metavar: str,
    python_type: str,
    help: str,
    group: Group,
    storage: Storage = Storage.NOT_STORED,
    *,
    alias: str | None = None,
    repeatable: bool = False,
    secret: bool = False,
) -> Declaration:
    """For an option whose value `parse` checks."""
    return Declaration(
        help=help,
        group=group,
        parse=parse,
        python_type=python_type,
        metavar=metavar,
        storage=storage,
        alias=alias,
        repeatable=repeatable,
        secret=secret,
    )
