"""How the options of a call meet those that its model has stored."""

from dataclasses import replace

from bigpca.errors import InputError
from bigpca.options import FIXED, STORED, Options
from bigpca.options.spelling import flag
from bigpca.pca.fitted import FittedModel
from bigpca.summaries import Provenance
from bigpca.types import Json

# What a model passes on to the reading and scoring of other data.
INHERITED = (
    "variable",
    "sample_dims",
    "index",
    "header",
    "nodata",
    "columns",
    "exclude",
    "join",
    "min_nonzero",
    "normalize_total",
    "normalize_l2",
    "absent_chunks",
    "dtype",
    "precision",
)


def scoring_options(options: Options, fitted: FittedModel) -> Options:
    """The options with which a model meets other data. Weights belonged to the fit.

    So did its choice of rows. Readers replay its choice of features: `Selection.model_select`.
    """
    inherited = options.inheriting(fitted.options, INHERITED)
    select = options.select if "select" in options.given else ()
    return replace(inherited, select=select, sample_weights=None, feature_weights=None)


def reading_settings(options: Options) -> dict[str, Json]:
    """What `transform` records of its scoring options, so that its input can be read again."""
    settings = options.settings()
    return {name: settings[name] for name in (*INHERITED, "select")}


def options_as_scored(options: Options, fitted: FittedModel, provenance: Provenance) -> Options:
    """The scoring options under which a result's input gives the rows of its scores again."""
    options = scoring_options(options, fitted)
    if provenance["command"] != "transform":
        return options.inheriting(fitted.options, ["select"])
    reading = provenance.get("reading", {})
    return options.inheriting(Options.from_settings(reading), reading)


def adding_options(options: Options, fitted: FittedModel) -> Options:
    """For adding rows. Those left out come from the model, and contradicting it is an error."""
    refuse_adding_rows(fitted.options)
    given, stored = options.settings(), fitted.options.settings()
    fixed = options.given.intersection(FIXED)
    if options.refit and "missing" in fixed:  # all the rows are read again, in the new way
        refuse_adding_rows(options)
        fixed -= {"missing"}
    for name in sorted(fixed):
        if given[name] != stored[name] and not _may_differ(name, given[name], stored[name]):
            advice = "change it with update --refit" if name == "missing" else "start a new model"
            raise InputError(
                f"{flag(name)} conflicts with the model: it is {given[name]} here, and "
                f"{stored[name]} there.\nLeave it out, or {advice}."
            )
    return options.inheriting(fitted.options, STORED)


def refuse_adding_rows(options: Options) -> None:
    if options.missing == "iterative":
        raise InputError(
            "rows cannot be added to a model with --missing iterative, since they would change "
            "the fill of all the others.\nFit all the rows in one call, or use --missing mean."
        )


def _may_differ(name: str, given: object, stored: object) -> bool:
    if name == "window":
        return stored is None  # a window can begin at any time
    if name in ("sample_weights", "feature_weights"):
        return bool(given and stored) and True in (given, stored)  # True stands for any values
    return False


def with_asked_components(fitted: FittedModel, options: Options) -> FittedModel:
    """The model with fewer components, if the options ask for a number."""
    if "n_components" in options.given:
        return fitted.with_components(options.n_components)
    return fitted
