"""The help pages: commands in their order of use, and options in groups."""

import click

from bigpca.cli.streams import prepare_streams
from bigpca.options.declaration import Group


class GroupedOption(click.Option):
    group: Group
    label: str  # its spellings and value, as they are shown


class CommandWithGroups(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        shown = [p for p in self.params if isinstance(p, GroupedOption) and not p.hidden]
        for group in Group:
            rows = [(option.label, option.help or "") for option in shown if option.group is group]
            if group is Group.OUTPUT:
                rows.append(("-h, --help", "Show this message and exit."))
            if rows:
                with formatter.section(group.value):
                    formatter.write_dl(rows)


class CommandsInOrder(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        prepare_streams()  # here, since even the help is printed while arguments are parsed
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)
