"""The functions, the command line and the estimator all follow the one declaration of an option."""

import inspect
import subprocess
import sys
import typing

import numpy as np
import pytest
from command_line import invoke
from places import ROOT
from reference import signal

import bigpca
from bigpca import plots, summaries
from bigpca.api.keywords import ALIASES, option_names
from bigpca.cli import main
from bigpca.cli.commands import COMMANDS
from bigpca.estimator.pca import PARAMETERS
from bigpca.options import DECLARED, DEFAULTS, STORED
from bigpca.options.declaration import Group
from bigpca.options.spelling import flag
from bigpca.pca.solvers.registry import SOLVERS

FUNCTIONS = [*COMMANDS, bigpca.to_anndata, bigpca.load, *(getattr(plots, n) for n in plots.__all__)]
WORDS_BESIDE_NUMBERS = {"n_components": ("auto",), "normalize_total": ("median",)}
TAKE_STORED_OPTIONS = {"transform", "update", "calibrate", "explain", "load"}


def keywords(function):
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p for p in parameters if p.kind is p.KEYWORD_ONLY}


def literals(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return typing.get_args(annotation)
    return tuple(value for part in typing.get_args(annotation) for value in literals(part))


@pytest.mark.parametrize("function", [*FUNCTIONS, bigpca.PCA.__init__])
def test_keywords_are_options_with_their_defaults_and_choices(function):
    assert inspect.getfullargspec(function).varkw is None
    for keyword, parameter in keywords(function).items():
        name = ALIASES.get(keyword, keyword)
        words = WORDS_BESIDE_NUMBERS.get(name, DECLARED[name].choices)
        assert literals(parameter.annotation) == words
        # None tells an option that was left out from one that was given.
        is_inherited = function.__name__ in TAKE_STORED_OPTIONS and name in STORED
        default = None if is_inherited or DECLARED[name].alias else getattr(DEFAULTS, name)
        if name == "model":
            default = inspect.Parameter.empty
        assert parameter.default == (None if default == () else default), keyword


@pytest.mark.parametrize("function", FUNCTIONS)
def test_an_option_comes_with_its_alias(function):
    aliases = {DECLARED[name].alias for name in option_names(function)} - {None}
    assert aliases == keywords(function).keys() - DECLARED.keys()


def test_an_option_has_one_type_everywhere():
    seen = {}
    for function in [*FUNCTIONS, bigpca.PCA.__init__]:
        for keyword, parameter in keywords(function).items():
            annotation = parameter.annotation | None
            assert seen.setdefault(ALIASES.get(keyword, keyword), annotation) == annotation, keyword
    assert seen.keys() == DECLARED.keys()


@pytest.mark.parametrize("function", COMMANDS)
def test_the_command_line_has_each_keyword_as_a_flag_in_its_group(function):
    names = [name for name in option_names(function) if name != "progress"]
    command = main.commands[function.__name__]
    flags = {opt for p in command.params if p.param_type_name == "option" for opt in p.opts}
    assert flags - {"--json", "--n-components"} == set(map(flag, names))
    sections = invoke(function.__name__, "--help").stdout.split("\n\n")
    for name in names:
        [section] = [text for text in sections if text.startswith(DECLARED[name].group.value + ":")]
        assert f"\n  {flag(name)}" in section
    assert set(Group) == {declaration.group for declaration in DECLARED.values()}


def test_the_estimator_takes_the_options_of_fit():
    assert set(PARAMETERS) == {*option_names(bigpca.fit), "dtype"} - {"overwrite"}
    assert bigpca.PCA().n_components == DEFAULTS.n_components


def test_every_solver_can_be_asked_for():
    assert DECLARED["solver"].choices == ("auto", *SOLVERS)


def test_an_option_under_two_spellings_is_an_error(store, out):
    rows = signal(50, 6)
    with pytest.raises(bigpca.InputError, match="n_components and k are one option"):
        bigpca.run(rows, out, k=2, n_components=2)
    with pytest.raises(bigpca.InputError, match="storage_option and storage_options"):
        bigpca.info(out, storage_option={}, storage_options={})
    with pytest.raises(bigpca.InputError, match=r"sample_weights.*sample_weight"):
        bigpca.PCA(2, sample_weights=np.ones(50)).fit(rows, sample_weight=np.ones(50))
    done = invoke("run", store(rows), out, "-k", 2, "--n-components", 3, code=2)
    assert "-k and --n-components are one option" in done.stderr
    invoke("run", store(rows), out, "--n-components", 3)
    assert bigpca.info(out)["n_components"] == 3


PROGRAM = """
import numpy as np
import bigpca

rows = np.ones((9, 3))
summary = bigpca.run(rows, "out.zarr", n_components=3, missing="mean", dtype=np.float32)
count: int = summary["n_outliers"]
pca = bigpca.PCA(2, columns=["a", "b"], feature_weights={"a": 1.0}).fit("data.zarr")
pca.components_.T @ pca.get_covariance()
bigpca.merge(["a.zarr", "b.zarr"], "c.zarr", storage_option={"anon": True})

bigpca.run(rows, "out.zarr", n_componets=3)  # wrong
bigpca.run(rows, "out.zarr", missing="zero")  # wrong
bigpca.PCA(solver="svd")  # wrong
bigpca.transform(rows, "out.zarr")  # wrong
bigpca.fit(3, "out.zarr")  # wrong
summary["outliers"]  # wrong
text: str = summary["seconds"]  # wrong
pca.mean_ = rows  # wrong
"""


def test_mypy_tells_right_calls_from_wrong_ones(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    words = [sys.executable, "-m", "mypy", str(tmp_path / "program.py")]
    lines = subprocess.run(words, cwd=ROOT, capture_output=True, text=True).stdout.splitlines()
    refused = {int(line.split(":")[1]) for line in lines if ": error:" in line}
    assert refused == {n for n, line in enumerate(PROGRAM.splitlines(), 1) if "# wrong" in line}


def test_summaries_have_the_keys_that_their_types_declare(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, other = store(signal(300, 6)), store(signal(300, 6, seed=1))
    calls = [
        (bigpca.plan, [data], {}),
        (bigpca.run, [data, "run.zarr"], {"k": 2}),
        (bigpca.fit, [other, "fit.zarr"], {"k": 2}),
        (bigpca.merge, ["run.zarr", "fit.zarr", "merged.zarr"], {}),
        (bigpca.transform, [other, "scores.zarr"], {"model": "run.zarr"}),
        (bigpca.reconstruct, ["run.zarr", "back.zarr"], {}),
        (bigpca.explain, [data], {"model": "run.zarr", "row": 3}),
        (bigpca.calibrate, [data, "fit.zarr"], {}),
        *[(bigpca.update, [[data, other][:n], "nightly.zarr"], {"k": 2}) for n in (1, 2, 2)],
        (bigpca.export, ["run.zarr", "model.npz"], {}),
        (bigpca.report, ["fit.zarr", "report.html"], {}),
        *[(bigpca.info, [name], {}) for name in ("run.zarr", "nightly.zarr")],
    ]
    for function, arguments, options in calls:
        declared = inspect.signature(function).return_annotation
        keys = function(*arguments, **options).keys()
        assert getattr(summaries, declared.__name__) is declared
        assert declared.__required_keys__ <= keys <= declared.__annotations__.keys(), function
