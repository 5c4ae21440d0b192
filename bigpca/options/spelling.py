"""An option is a flag on the command line and a keyword in Python.

Messages are written with flags, and respelled for Python's users when they are shown.
"""

import re

from bigpca.options import DECLARED


def flag(name: str) -> str:
    """The flag of the option with this keyword."""
    return "-k" if name == "n_components" else "--" + name.replace("_", "-")


_KEYWORDS = {flag(name): name for name in DECLARED}
_NUMBER = r"\d+(?:\.\d+)?(?:e[-+]?\d+)?"
# A flag stands as a word by itself. One in quotes or inside a path is the user's own text.
_FLAG_OR_QUOTED = re.compile(
    r"""(?<!\w)'[^'\n]*'(?!\w)|"[^"\n]*"|(?<![^\s(])(?P<flag>-k|--[a-z][a-z0-9-]*)(?![\w/=-])"""
)


def with_keywords(message: str) -> str:
    """The message for Python: `--missing drop-rows or mean` is `missing="drop-rows" or "mean"`."""
    parts, done = [], 0
    for match in _FLAG_OR_QUOTED.finditer(message):
        name = _KEYWORDS.get(match["flag"])
        if name and match.start() >= done:  # a repeated flag is done with the first
            keyword, length = _as_keyword(name, message[match.end() :])
            parts += [message[done : match.start()], keyword]
            done = match.end() + length
    return "".join([*parts, message[done:]])


def _as_keyword(name: str, following: str) -> tuple[str, int]:
    """The keyword with any value that `following` begins with, and that value's length there."""
    declaration = DECLARED[name]
    if declaration.metavar is None and not following.startswith((" must ", " is ", " conflicts ")):
        return f"{name}=True", 0
    if repeated := re.match(rf" \w+(?: {flag(name)} \w+)+", following):
        values = ", ".join(f'"{value}"' for value in repeated[0].split()[::2])
        return f"{name}=[{values}]", repeated.end()
    if number := re.match(rf" ({_NUMBER})(?!\w|\.\d)", following):
        return f"{name}={number[1]}", number.end()
    if size := re.match(rf" ({_NUMBER}[MG]B)\b", following):
        return f'{name}="{size[1]}"', size.end()
    if quoted := re.match(r" ('[^'\n]*')", following):
        return f"{name}={quoted[1]}", quoted.end()
    word = "|".join(declaration.choices)
    if word and (choices := re.match(rf" ((?:{word})(?:(?:, | or )(?:{word}))*)\b", following)):
        return f"{name}=" + re.sub(word, r'"\g<0>"', choices[1]), choices.end()
    if last_word := re.match(r" (?!instead|again)([\w/]+)(?=[.,;](?:\s|$))", following):
        return f'{name}="{last_word[1]}"', last_word.end()
    return f"`{name}`", 0
