"""Rewrite the reference part of docs/command-line.md from the commands' declarations."""

from pathlib import Path

from bigpca.api import COMMANDS
from bigpca.cli import main
from bigpca.options import DECLARED, DEFAULTS, flag

PAGE = Path(__file__).resolve().parents[1] / "docs" / "command-line.md"
MARK = "<!-- The rest is written by scripts/cli_reference.py. -->\n"


def reference() -> str:
    lines = ["", "## Commands", "", "| Command | What it does |", "| --- | --- |"]
    for name, function in COMMANDS.items():
        arguments = [
            p.make_metavar(None)
            for p in main.commands[name].params
            if p.param_type_name == "argument"
        ]
        required = [f"{flag(option)} {DECLARED[option]['metavar']}" for option in function.required]
        lines.append(f"| `{' '.join([name, *arguments, *required])}` | {function.help} |")
    lines += ["", "## Options", "", "| Option | Meaning | Commands |", "| --- | --- | --- |"]
    for name, details in DECLARED.items():
        users = [command for command, function in COMMANDS.items() if name in function.options]
        if name != "progress":
            usage = f"{flag(name)} {details['metavar'] or ''}".strip().replace("|", "\\|")
            default = getattr(DEFAULTS, name)
            more = (
                f" Default: {default}."
                if default
                else " Repeatable." * bool(details.get("repeatable"))
            )
            lines.append(f"| `{usage}` | {details['help']}{more} | {', '.join(users)} |")
    return "\n".join(lines) + "\n"


def current_page() -> str:
    return PAGE.read_text("utf-8").partition(MARK)[0] + MARK + reference()


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")
