"""Every public name has numpydoc, with an example that runs."""

import doctest
import inspect

import matplotlib
import pytest

import bigpca
from bigpca import PCA, plots

FUNCTIONS = [f for name in bigpca.__all__ if inspect.isfunction(f := getattr(bigpca, name))]
FIGURES = [getattr(plots, name) for name in plots.__all__]
METHODS = [
    inspect.unwrap(f) for name, f in vars(PCA).items() if name[0] != "_" and inspect.isfunction(f)
]
METHODS = [method for method in METHODS if method.__module__.startswith("bigpca")]


def run_examples(*documented):
    """In turn and in one namespace."""
    text = "\n\n".join(inspect.getdoc(each) for each in documented)
    test = doctest.DocTestParser().get_doctest(text, {}, documented[-1].__name__, None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted and not failed


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("function", [*FUNCTIONS, *FIGURES, *METHODS, PCA])
def test_every_parameter_is_described(function):
    text = inspect.getdoc(function)
    entries = [line.partition(" : ")[0] for line in text.splitlines() if " : " in line]
    described = {name for entry in entries for name in entry.lstrip("*").split(", ")}
    assert inspect.signature(function).parameters.keys() - {"self"} <= described
    assert "\nExamples\n--------\n>>>" in text
    assert "\nReturns\n-------\n" in text or function in (PCA, PCA.save)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_example_of_a_function(function):
    run_examples(function)


def test_the_examples_of_the_estimator():
    assert len(METHODS) == 16
    run_examples(PCA, *METHODS)


def test_the_examples_of_the_figures():
    run_examples(plots, *FIGURES)
