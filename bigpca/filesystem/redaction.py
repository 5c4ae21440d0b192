"""Keeping keys, passwords and signatures out of error messages."""

import os
import re
from collections.abc import Iterable

URL_QUERY_OR_USER = re.compile(r"\?\S+|(?<=//)[^/\s]+@")
SECRET_NAME = re.compile("secret|key|token|password|credential|sas", re.IGNORECASE)
SHORTEST_SECRET = 4  # masking a value such as "1" would garble the message


def without_secrets(error: BaseException, settings: Iterable[tuple[str, str]]) -> str:
    """An obstore error's message, less the secrets of its URLs, `settings` and the environment."""
    text = str(error).partition("\n\nDebug")[0]  # what follows is a dump of the request
    text = URL_QUERY_OR_USER.sub("", text)
    for name, value in (*settings, *os.environ.items()):
        if SECRET_NAME.search(name) and len(value) >= SHORTEST_SECRET:
            text = text.replace(value, "***")
    return text
