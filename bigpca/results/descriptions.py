"""The long names and units of a result's arrays."""

from collections.abc import Sequence

from bigpca.pca.fitted import FittedModel
from bigpca.readers.schema import Field
from bigpca.types import Json

LONG_NAMES = {
    "component": "component",
    "mean": "mean",
    "scale": "divisor of the centred values",
    "components": "unit component",
    "patterns": "pattern for a score of one standard deviation",
    "correlation": "correlation with the score",
    "explained_variance": "explained variance",
    "explained_variance_ratio": "share of the total variance",
    "explained_variance_error": "standard error of the explained variance",
    "scores": "score",
    "reconstruction_error": "squared reconstruction error",
    "t2": "Hotelling's T-squared",
    "outlier": "past a control limit",
    "reconstruction": "reconstruction",
}
DIMENSIONLESS = "1"  # as CF writes it


def common_units(fields: Sequence[Field]) -> str | None:
    """None if they have none, or several."""
    units = {str(field.attrs.get("units", "")) for field in fields}
    # Readers would take differences for dates if they kept a time's origin.
    return (units.pop().partition(" since ")[0] or None) if len(units) == 1 else None


def _squared(units: str | None) -> str | None:
    if units in (None, DIMENSIONLESS):
        return units
    return f"{units}^2" if units.isalpha() else f"({units})^2"


def describe(name: str, fitted: FittedModel, field: Field | None = None) -> dict[str, Json]:
    """The attributes of one of `LONG_NAMES`, or of one variable's part of it."""
    options, long_name = fitted.options, LONG_NAMES[name]
    own = common_units([field] if field else fitted.preprocessing.prepared_schema.fields)
    analysed = DIMENSIONLESS if options.standardize else own
    units = {
        "component": None,
        "outlier": None,
        "mean": own,
        "patterns": own,
        "reconstruction": own,
        "scale": own if options.standardize else DIMENSIONLESS,
        "scores": DIMENSIONLESS if options.whiten else analysed,
        "explained_variance": _squared(analysed),
        "explained_variance_error": _squared(analysed),
        "reconstruction_error": _squared(analysed),
    }.get(name, DIMENSIONLESS)
    if name == "mean" and options.remove:
        long_name = f"mean after removing {' and '.join(options.remove)}"
    if name == "correlation" and options.no_center:
        long_name = f"uncentred {long_name}"
    attrs: dict[str, Json] = {"long_name": f"{field.name}: {long_name}" if field else long_name}
    return attrs | {"units": units} if units else attrs
