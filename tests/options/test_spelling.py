"""Errors name flags on the command line, and keywords in Python."""

import pickle

import numpy as np
import pytest
from command_line import invoke
from reference import signal

import bigpca
from bigpca.options.spelling import with_keywords


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        (
            "Try --missing drop-rows, drop-columns or mean.",
            'Try missing="drop-rows", "drop-columns" or "mean".',
        ),
        ("Replace it with --overwrite.", "Replace it with overwrite=True."),
        ("-k 0.5 is out of range", "n_components=0.5 is out of range"),
        ("Use -k 3.", "Use n_components=3."),
        ("which needs --memory 1.5GB.", 'which needs memory="1.5GB".'),
        ("give --sample-dims time; or else", 'give sample_dims="time"; or else'),
        ("Give --variable one of: a, b", "Give `variable` one of: a, b"),
        ("--no-center must be True or False", "`no_center` must be True or False"),
    ],
)
def test_flags_become_keywords(flags, keywords):
    assert with_keywords(flags) == keywords


@pytest.mark.parametrize(
    "text",
    ["it lacks 'a --index b'.", 'column "--missing"', "/data/--memory/x", "a--index", "--unknown"],
)
def test_a_users_own_text_stays_as_it_is(text):
    assert with_keywords(text) == text


def test_one_error_in_both_interfaces(store, out):
    rows = signal(50, 6)
    rows[7, 2] = np.nan
    data = store(rows)
    assert (
        "--missing drop-rows, drop-columns, mean or iterative."
        in invoke("run", data, out, code=2).stderr
    )
    with pytest.raises(bigpca.InputError) as caught:
        bigpca.run(data, out)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert 'missing="drop-rows", "drop-columns", "mean" or "iterative".' in str(error)


def test_a_gate_error_pickles_with_its_summary(out):
    with pytest.raises(bigpca.GateError) as caught:
        bigpca.run(signal(500, 6), out, n_components=2, max_outliers=0)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.summary) == (str(caught.value), caught.value.summary)
