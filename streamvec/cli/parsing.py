"""Refusing the command lines of which the parser would silently drop or misplace a part."""

import shlex
from collections import Counter
from itertools import takewhile
from typing import Any

from streamvec.cli.help import Command
from streamvec.cli.output import escape_controls


class StrictCommand(Command):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values, _, order = self.make_parser(ctx).parse_args(list(args))
        lists = [each for each in self.params if each.nargs == -1]  # such as WORD...
        listed = {item for each in lists for item in values[each.name] or ()}
        for option, times in Counter(each for each in order if each.param_type_name == "option").items():
            if option.multiple:
                _refuse_several_values(ctx, option.opts[0], args, listed)
            elif times > 1 and _loses_a_value(option):
                ctx.fail(f"Give {' or '.join(option.opts + option.secondary_opts)} only once.")
        return super().parse_args(ctx, args)


def _loses_a_value(option: Any) -> bool:
    """Whether a repeat overrides the first use. One of --quiet does not, but --keep-case after --lowercase does."""
    return not option.is_flag or bool(option.secondary_opts)


def _refuse_several_values(ctx: Any, name: str, args: list[str], listed: set[str]) -> None:
    """In `she her --negative he his`, the parser would add "his" to the `listed` arguments, "she" and "her".

    All of those may follow an option together, as in `--negative he she her`.
    """
    for place, arg in enumerate(args):
        given, equals, attached = arg.partition("=")
        following = [attached] * bool(equals) + args[place + 1 :]
        strays = list(takewhile(lambda each: not each.startswith("-"), following[1:]))
        if given == name and listed.intersection(strays) and listed.difference(strays):
            repeated = " ".join(f"{name} {shlex.quote(value)}" for value in (following[0], *strays))
            advice = f"Write {repeated}, or move {shlex.join(strays)} before {name}."
            ctx.fail(escape_controls(f"{name} takes one value each time. {advice}"))
