"""Telling other units from other spellings."""

import re

from bigpca.readers.schema import Schema

# Each line is one unit, as `_simplified` leaves it.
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
UNIT_OF_SPELLING = {spelling: spellings[0] for spellings in SPELLINGS for spelling in spellings}


def _simplified(units: str) -> str:
    """Without case, punctuation or the word "degrees": "degrees_Celsius" becomes "celsius"."""
    return re.sub(r"degrees?|deg|[°_ *^]", "", units.lower())


def _unit(units: str) -> str:
    spelling = _simplified(units)
    return UNIT_OF_SPELLING.get(spelling, spelling)


def are_known(units: tuple[str, str]) -> bool:
    """Whether both are in the table, so that a difference is not one of spelling."""
    return all(_simplified(each) in UNIT_OF_SPELLING for each in units)


def other_units(expected: Schema, found: Schema) -> tuple[str, str] | None:
    """The first units, expected and found, that may differ. Absent units match any."""
    for expected_field, found_field in zip(expected.fields, found.fields, strict=False):
        expected_units = str(expected_field.attrs.get("units", ""))
        found_units = str(found_field.attrs.get("units", ""))
        if expected_units and found_units and _unit(expected_units) != _unit(found_units):
            return expected_units, found_units
    return None
