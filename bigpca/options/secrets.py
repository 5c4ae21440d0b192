"""Options as they may be shown or stored: without keys, passwords and signatures."""

import re
from collections.abc import Mapping

from bigpca.options.declaration import Declaration

# Before an "@" stands a secret, except in Azure's CONTAINER@ACCOUNT.
LOGIN = re.compile(r"^(?!(?:az|abfss?)://[^:/]*@)(\w+://)[^/]*@", re.IGNORECASE)
# On an object store a "?" is part of a key, unless a signature follows.
QUERY = re.compile(r"^(https?://[^?]*|\w+://[^?]*(?=\?.*sig(?:nature)?=))\?.*", re.IGNORECASE)
MASK = "***"


def public_url(text: str) -> str:
    """A URL without its login and its query. Any other text stays as it is."""
    return QUERY.sub(r"\1", LOGIN.sub(r"\1", text)) if "://" in text else text


class _DiscreetUrl(str):
    def __repr__(self) -> str:
        return repr(public_url(str(self)))


class _DiscreetSetting(str):
    def __repr__(self) -> str:
        name, equals, _ = self.partition("=")
        return repr(f"{name}={MASK}" if equals else MASK)


class _DiscreetSettings(dict[str, object]):
    def __repr__(self) -> str:
        return repr(dict.fromkeys(self, MASK))


def discreet(value: object, declaration: Declaration | None) -> object:
    """An equal value whose repr holds no secret; the same object if that is so already."""
    if isinstance(value, _DiscreetUrl | _DiscreetSetting | _DiscreetSettings):
        return value
    if declaration is None or not declaration.secret:
        has_secret = isinstance(value, str) and public_url(value) != value
        return _DiscreetUrl(value) if has_secret else value
    if isinstance(value, Mapping):
        return _DiscreetSettings(value)
    if isinstance(value, str):
        return _DiscreetSetting(value)
    if isinstance(value, list | tuple | set):
        items = [discreet(item, declaration) for item in value]
        if any(new is not old for new, old in zip(items, value, strict=True)):
            return type(value)(items)
    return value
