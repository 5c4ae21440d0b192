"""What a model does to its rows before the PCA, in words."""

from bigpca.options import DEFAULTS
from bigpca.pca.fitted import FittedModel

# By option, in the order in which the steps are taken. A table gives the words for each value.
WORDS: dict[str, str | dict[object, str]] = {
    "join": {
        "inner": "Keep the features that all files have",
        "outer": "Take the features that a file lacks as 0",
    },
    "select": "Select {}",
    "nodata": "Take {} as missing",
    "min_nonzero": "Leave out rows with fewer than {} non-zero values",
    "normalize_total": {
        "median": "Scale each row to the median total",
        ...: "Scale each row to a total of {}",
    },
    "normalize_l2": "Scale each row to unit length",
    "log1p": "Take log(1 + x)",
    "columns": "Keep the features {}",
    "exclude": "Leave out the features {}",
    "top_variable": "Keep the {} most variable features",
    "missing": {
        "drop-rows": "Leave out rows with gaps",
        "drop-columns": "Leave out features with gaps",
        "mean": "Fill gaps with their feature's mean",
        "iterative": "Fill gaps from the model, and refit until they settle",
    },
    "remove": "Regress out {}",
    "no_center": {False: "Subtract each feature's mean", True: "Do not subtract the mean"},
    "standardize": "Scale each feature to unit variance",
    "clip": "Clip at {} standard deviations",
    "feature_weights": {True: "Weight the features", ...: "Weight the features by {}"},
    "sample_weights": {True: "Weight the rows", ...: "Weight the rows by {}"},
}


def _text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def steps_taken(fitted: FittedModel) -> list[str]:
    settings, defaults = fitted.options.settings(), DEFAULTS.settings()
    taken = []
    for name, words in WORDS.items():
        value = settings[name]
        is_asked_for = value != defaults[name]
        if isinstance(words, dict):  # `...` stands for any other value
            phrase = words.get(value) or (words.get(...) if is_asked_for else None)
        else:
            phrase = words if is_asked_for else None
        if phrase:
            taken.append(phrase.format(_text(value)))
    return taken
