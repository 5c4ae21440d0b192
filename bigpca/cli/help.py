"""The help pages: commands in their order of use, and options in groups."""

import click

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
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)
