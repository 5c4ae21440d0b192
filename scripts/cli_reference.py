"""Rewrite the reference part of docs/command-line.md from the commands' declarations."""

import inspect
from pathlib import Path

from bigpca.api.keywords import option_names
from bigpca.cli import main
from bigpca.cli.commands import COMMANDS
from bigpca.options import DECLARED, DEFAULTS
from bigpca.options.declaration import Group
from bigpca.options.spelling import flag

PAGE = Path(__file__).resolve().parents[1] / "docs" / "command-line.md"
MARK = "<!-- The rest is written by scripts/cli_reference.py. -->\n"


def _usage(name: str) -> str:
    return f"{flag(name)} {DECLARED[name].metavar or ''}".strip().replace("|", "\\|")


def _commands() -> list[str]:
    lines = ["## Commands", "", "| Command | What it does |", "| --- | --- |"]
    for function in COMMANDS:
        command, parameters = (
            main.commands[function.__name__],
            inspect.signature(function).parameters,
        )
        arguments = [
            p.make_metavar(None) for p in command.params if p.param_type_name == "argument"
        ]
        required = [
            _usage(name)
            for name in option_names(function)
            if parameters[name].default is inspect.Parameter.empty
        ]
        lines.append(f"| `{' '.join([command.name, *arguments, *required])}` | {command.help} |")
    return lines


def _options(group: Group) -> list[str]:
    title = "Of single commands" if group is Group.TASK else group.value
    lines = ["", f"### {title}", "", "| Option | Meaning | Commands |", "| --- | --- | --- |"]
    for name, declaration in DECLARED.items():
        if declaration.group is group and name != "progress":
            users = [function.__name__ for function in COMMANDS if name in option_names(function)]
            meaning = declaration.help
            if default := getattr(DEFAULTS, name):
                meaning += f" Default: {default}."
            if declaration.repeatable:
                meaning += " Repeatable."
            lines.append(f"| `{_usage(name)}` | {meaning} | {', '.join(users)} |")
    return lines


def reference() -> str:
    options = [line for group in Group for line in _options(group)]
    return "\n".join(["", *_commands(), "", "## Options", *options]) + "\n"


def current_page() -> str:
    return PAGE.read_text("utf-8").partition(MARK)[0] + MARK + reference()


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")
