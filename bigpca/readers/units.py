"""Telling other units from other spellings, for the UDUNITS strings that CF files hold."""

import math
import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

UNSTATED = {"", "-", "~", "?", "none", "unknown", "n/a", "na"}
PREFIXES = {
    "G": 1e9,
    "M": 1e6,
    "k": 1e3,
    "h": 1e2,
    "d": 1e-1,
    "c": 1e-2,
    "m": 1e-3,
    "u": 1e-6,
    "µ": 1e-6,
    "μ": 1e-6,
    "n": 1e-9,
    "giga": 1e9,
    "mega": 1e6,
    "kilo": 1e3,
    "hecto": 1e2,
    "deci": 1e-1,
    "centi": 1e-2,
    "milli": 1e-3,
    "micro": 1e-6,
    "nano": 1e-9,
}
# Spellings, and what they stand for. The base units stand for themselves.
DEFINITIONS = {
    "m meter metre gpm": "m",
    "g gram": "g",
    "s sec second": "s",
    "K k kelvin": "K",
    "C c celsius celcius centigrade oC ℃": "C",
    "F f fahrenheit": "F",
    "mol mole": "mol",
    "degree deg °": "degree",
    "rad radian": "rad",
    "min minute": "60 s",
    "h hr hour": "3600 s",
    "d day": "86400 s",
    "mon month": "mon",
    "yr year": "yr",
    "Hz hz hertz": "s-1",
    "V volt": "V",
    "T tesla": "T",
    "DU dobson": "DU",
    "in inch inche": "0.0254 m",
    "ft foot feet": "0.3048 m",
    "mps": "m s-1",
    "cms cumec": "m3 s-1",
    "gC": "g C",
    "N newton": "kg m s-2",
    "Pa pa pascal": "N m-2",
    "bar": "1e5 Pa",
    "mb": "100 Pa",
    "J j joule": "N m",
    "W w watt": "J s-1",
    "L l liter litre": "1e-3 m3",
    "micron": "1e-6 m",
    "kt kn knot": "kt",
    "% percent percentage pct": "0.01",
    "fraction dimensionless unitless nounit reflectance": "1",
    "psu pss ppt": "1e-3",
    "ppm ppmv": "1e-6",
    "ppb ppbv": "1e-9",
}
MEANINGS = {word: meaning for words, meaning in DEFINITIONS.items() for word in words.split()}
# Habits of writing that are no part of the grammar.
REWRITES = (
    (r"(?i)(degrees?|deg|°|º)[ _.]*(?=(c|k|f|cel[sc]ius|centigrade|kelvin|fahrenheit)\b)", ""),
    (r"(?i) of water.*|\(0 ?- ?1\)|(?<=pss)-78|[ _](true|units?)$", ""),
    (r"(?i)square[ _]([a-z]+)", r"\g<1>2"),
    (r"(?i)cubic[ _]([a-z]+)", r"\g<1>3"),
    (r"\*\*|\^|[{}]", ""),
    (r"(?i)[ _]per[ _]", "/"),
    (r"\b(m(?=s-)|(?:W|J|N|kg)(?=m-))", r"\1 "),
)
SUPERSCRIPTS = str.maketrans("⁻¹²³", "-123")
TOKEN = re.compile(r"(\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|[^\W\d_]+|[%°℃)])([-+]?\d+)?|([/(])")


class Unit(NamedTuple):
    """A multiple of a product of base units. An unknown word is a base unit of its own."""

    scale: float
    powers: frozenset[tuple[str, int]]


def _product(factors: list[tuple[Unit, int]]) -> Unit:
    """Of units, each raised to a power."""
    powers: Counter[str] = Counter()
    for unit, exponent in factors:
        powers.update({base: power * exponent for base, power in unit.powers})
    scale = math.prod(unit.scale**exponent for unit, exponent in factors)
    return Unit(scale, frozenset(item for item in powers.items() if item[1]))


def _word(word: str) -> Unit:
    if word[0].isdecimal():
        return Unit(float(word) or 1.0, frozenset())
    singular = word.lower().removesuffix("s")
    for spelling in (word, word.lower(), singular):
        for prefix, scale in (("", 1.0), *PREFIXES.items()):
            meaning = MEANINGS.get(spelling[len(prefix) :]) if spelling.startswith(prefix) else None
            if meaning is None:
                continue
            if meaning.isalpha():
                return Unit(scale, frozenset({(meaning, 1)}))
            unit = _parse(meaning)
            return unit._replace(scale=scale * unit.scale)
    return Unit(1.0, frozenset({(singular, 1)}))


@lru_cache(maxsize=256)
def _parse(text: str) -> Unit:
    text = text.translate(SUPERSCRIPTS)
    for pattern, replacement in REWRITES:
        text = re.sub(pattern, replacement, text)
    factors: list[tuple[Unit, int]] = []
    outer = []  # for each open bracket: the factors before it, and its sign
    sign = 1
    for word, exponent, mark in TOKEN.findall(text):
        if mark == "/":
            sign = -1
            continue
        if mark == "(":
            outer.append((factors, sign))
            factors = []
        elif word != ")":
            factors.append((_word(word), sign * int(exponent or 1)))
        elif outer:
            inner = _product(factors)
            factors, sign = outer.pop()
            factors.append((inner, sign * int(exponent or 1)))
        sign = 1
    return _product([factor for before, _ in outer for factor in before] + factors)


def conversion_factor(source: str, target: str) -> float | None:
    """What turns numbers in one unit into the other; None if no factor does."""
    try:
        ratio = _product([(_parse(source), 1), (_parse(target), -1)])
    except ArithmeticError:  # digits that are no exponent, as in "EPSG4326"
        return None
    return None if ratio.powers else ratio.scale


def are_same_units(first: str, second: str) -> bool:
    """Whether equal numbers mean the same in both. Units that are not stated match any."""
    if first == second or not UNSTATED.isdisjoint((first.strip().lower(), second.strip().lower())):
        return True
    # Rain is given as a mass on an area or as a depth, and 1 kg m-2 of water is 1 mm.
    for water in ("", " kg m-2 mm-1", " kg-1 m2 mm"):
        if math.isclose(conversion_factor(first + water, second) or 0, 1):
            return True
    return False
