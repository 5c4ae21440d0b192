"""The largest input that is read. docs/inputs.md states these limits.

They lie well above real use. Their purpose is that a file whose metadata is damaged or absurd is
refused at once, before anything is allocated or listed in proportion to what it claims.
"""

from bigpca.errors import InputError

MOST_ROWS = 10**12
MOST_FEATURES = 10**8
MOST_CHUNKS = 10**8  # of one array
LONGEST_LINE_BYTES = 64 << 20  # of a CSV file
MOST_CSV_COLUMNS = 10**6


def check_limit(count: int, limit: int, what: str, name: object) -> None:
    """`what` is a plural, such as "rows"."""
    if count > limit:
        raise InputError(f"{name} has {count:,} {what}, and bigpca reads at most {limit:,}.")


def check_size(n_rows: int, n_features: int, name: object) -> None:
    check_limit(n_rows, MOST_ROWS, "rows", name)
    check_limit(n_features, MOST_FEATURES, "features", name)
