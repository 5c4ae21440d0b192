"""Other units, and other spellings."""

import pytest

from bigpca.readers.units import are_same_units

SAME = [
    ("m s-1", "m/s", "m s**-1", "ms-1", "meters per second", "m.s^-1", "M/S", "m s⁻¹"),
    ("degC", "degrees_Celsius", "°C", "deg C", "Celsius", "degree_C", "oC", "ºC", "℃"),
    ("K", "kelvin", "degK", "Kelvins", "degrees_K"),
    ("Pa", "pascals", "N m-2"),
    ("hPa", "mbar", "millibars", "mb", "100 Pa"),
    ("kg m-2 s-1", "kg/m2/s", "kg/(m^2 s)", "mm/s"),
    ("mm/day", "mm d-1", "kg m-2 day-1"),
    ("W m-2", "W/m^2", "Wm-2", "J m-2 s-1", "Watts per square meter"),
    ("1", "kg kg-1", "(0 - 1)", "fraction", "m3/m3"),
    ("psu", "1e-3", "0.001", "g/kg", "PSS-78"),
    ("%", "percent"),
    ("m", "metres", "gpm", "m of water equivalent"),
    ("mm", "kg m-2"),
    ("counts", "Count"),
    ("log1p(counts)",),
    ("degF",),
    ("knots", "kt"),
    ("uV", "µV", "microvolts"),
    ("V", "volt"),
    ("Hz", "s-1"),
    ("inches", "in"),
    ("feet", "ft"),
    ("m3/s", "cms", "cubic meters per second"),
    ("g C m-2 d-1", "gC/m2/day"),
    ("mm/month", "mm mon-1"),
    ("DU", "Dobson units"),
    ("degrees", "degree_true"),
    ("mW",),
    ("MW",),
]


@pytest.mark.parametrize("spellings", SAME, ids=[spellings[0] for spellings in SAME])
def test_units_equal_their_other_spellings_only(spellings):
    for first in spellings:
        for others in SAME:
            for second in others:
                assert are_same_units(first, second) == (others is spellings), (first, second)


def test_units_that_are_not_stated_match_any():
    assert are_same_units("", "K")
    assert are_same_units("K", "unknown")
