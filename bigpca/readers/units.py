"""Telling other units from other spellings."""

import re

from bigpca.readers.schema import Schema

SPELLINGS = (
    ("c", "celsius"),
    ("k", "kelvin"),
    ("f", "fahrenheit"),
    ("pa", "pascal"),
    ("hpa", "mb", "mbar", "millibar", "millibars"),
    ("m", "meter", "meters", "metre", "metres"),
    ("cm",),
    ("mm",),
    ("km",),
    ("%", "percent"),
    ("1", "fraction"),
)
KNOWN = {spelling: spellings[0] for spellings in SPELLINGS for spelling in spellings}


def _bare(units: str) -> str:
    return re.sub(r"degrees?|deg|[°_ *^]", "", units.lower())


def are_known(units: tuple[str, str]) -> bool:
    """Whether both are in the table, so that a difference is not one of spelling."""
    return all(_bare(each) in KNOWN for each in units)


def other_units(expected: Schema, found: Schema) -> tuple[str, str] | None:
    """The first units that may differ."""
    for ours, theirs in zip(expected.fields, found.fields, strict=False):
        units = str(ours.attrs.get("units", "")), str(theirs.attrs.get("units", ""))
        if all(units) and len({KNOWN.get(bare, bare) for bare in map(_bare, units)}) > 1:
            return units
    return None
