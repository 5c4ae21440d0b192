"""From the keywords of a call to checked options, and from the options to docstrings."""

import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from bigpca.errors import InputError
from bigpca.options import DECLARED, DEFAULTS, Options
from bigpca.options.declaration import Storage
from bigpca.options.spelling import flag

F = TypeVar("F", bound=Callable[..., object])

ALIASES = {item.alias: name for name, item in DECLARED.items() if item.alias}
EXCLUSIVE = (("accept", "skip"), ("keep_vanished", "refit"))


def parse_options(keywords: Mapping[str, object]) -> Options:
    """The options among these keywords, checked. None stands for one that is left out."""
    values: dict[str, Any] = {}
    for keyword, value in keywords.items():
        name = ALIASES.get(keyword, keyword)
        if value is None or name not in DECLARED:
            continue
        if name in values:
            raise InputError(f"{name} and {DECLARED[name].alias} are one option. Give only one.")
        values[name] = value if value is getattr(DEFAULTS, name) else _parsed(name, value)
    for first, second in EXCLUSIVE:
        if values.get(first) and values.get(second):
            raise InputError(f"give {flag(first)} or {flag(second)}, not both.")
    return Options(**values, given=frozenset(values))


def _parsed(name: str, value: object) -> object:
    declaration = DECLARED[name]
    try:
        return declaration.parse(value)
    except ValueError as wanted:
        found = "" if declaration.secret else f", not {value!r:.80}"
        raise InputError(f"{flag(name)} must be {wanted}{found}.") from None


def option_names(function: Callable[..., object]) -> list[str]:
    """The options that a function takes as keywords, without their aliases."""
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind is p.KEYWORD_ONLY and p.name in DECLARED]


def shown_default(name: str, names: Iterable[str]) -> object:
    """An option's default in a command that takes these, or None if there is nothing to show."""
    # A command that cannot fit a model takes the stored options from one.
    comes_from_model = DECLARED[name].storage is not Storage.NOT_STORED and "solver" not in names
    return None if comes_from_model else getattr(DEFAULTS, name) or None


def describe_options(names: Iterable[str], aliases: bool = True) -> str:
    """The entries of a numpydoc Parameters section."""
    names, entries = list(names), []
    for name in names:
        declaration, default = DECLARED[name], shown_default(name, names)
        spellings = f"{name}, {declaration.alias}" if declaration.alias and aliases else name
        suffix = "" if default is None else f", default {default!r}".replace("'", '"')
        entries += [f"{spellings} : {declaration.python_type}{suffix}", f"    {declaration.help}"]
    return "\n".join(entries)


def fill_docstring(docstring: str | None, **sections: str) -> str:
    """Replace each line `{name}` by its section."""
    text = inspect.cleandoc(docstring or "")
    for name, section in sections.items():
        text = text.replace(f"{{{name}}}", textwrap.dedent(section).strip())
    return text


INPUT = """
    input : str, path, list of paths or object
        The rows, of shape (n_samples, n_features) or with more axes: a path, URL or glob, or a
        numpy, dask, zarr, scipy sparse, xarray, AnnData or data frame object.
"""


def documented(function: F) -> F:
    """Fills `{input}` and `{options}` in a docstring, so that each is described in one place."""
    options = describe_options(option_names(function))
    function.__doc__ = fill_docstring(function.__doc__, input=INPUT, options=options)
    return function
