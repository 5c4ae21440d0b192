"""Another library's failure to read a file, as an error that a user can act on."""

from collections.abc import Iterator
from contextlib import contextmanager

from bigpca.errors import BigpcaError, InputError, NotFoundError


def damaged(name: object, cause: object) -> InputError:
    """The error for an input whose bytes make no sense."""
    return InputError(
        f"cannot read {name}: {cause}.\n"
        "It may be truncated, corrupt or in another format. Write or copy it again."
    )


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Within this context, a parser's failure is blamed on the input `name`."""
    try:
        yield
    except (BigpcaError, MemoryError, PermissionError):
        raise
    except FileNotFoundError as error:
        raise NotFoundError(f"{name} does not exist.") from error
    except Exception as error:  # every parser has its own way to fail
        raise damaged(name, str(error).partition("\n")[0].rstrip(".")) from error
