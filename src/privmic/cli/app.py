"""The `privmic` command. Commands import the library when they run, so that help is instant."""

import io
import logging
import os
import re
import sys
from collections import Counter
from copy import copy
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from privmic.cli import options
from privmic.cli.commands import (
    collect,
    ledger,
)
from privmic.cli.terminal import NoticeHandler, print_error
from privmic.errors import InputError, PrivMICError, in_shell
from privmic.version import __version__


def _bare(help_option: TyperOption | None) -> TyperOption | None:
    """Typer would show `<bool>` beside it, as if it took a value."""
    if help_option is not None:
        help_option.metavar = ""
    return help_option


class _Group(TyperGroup):
    def get_help_option(self, ctx: Any) -> TyperOption | None:
        return _bare(super().get_help_option(ctx))


class _Command(TyperCommand):
    def get_help_option(self, ctx: Any) -> TyperOption | None:
        return _bare(super().get_help_option(ctx))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Left alone, the last of an option that is given twice would win without a word."""
        for option, uses in Counter(self.make_parser(ctx).parse_args(list(args))[2]).items():
            if uses > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise InputError(f"{option.opts[0]} is given {uses} times, but takes one value: keep one.")
        return super().parse_args(ctx, args)


app = typer.Typer(
    cls=_Group,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # a decorated traceback can print private cells
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name in (
    "release",
    "sample",
    "schema",
    "mic",
    "stats",
    "tabulate",
    "regress",
    "plan",
    "evaluate",
    "compare",
    "risk",
):
    app.command()(getattr(import_module(f"privmic.cli.commands.{name}"), name))
app.add_typer(ledger.group, cls=_Group)
app.add_typer(collect.group, cls=_Group)
for command in (
    *app.registered_commands,
    *ledger.group.registered_commands,
    *collect.group.registered_commands,
):
    command.cls = _Command


def _print_version(asked: bool) -> None:
    if asked:
        print(f"privmic {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, options.flag("--version", "Print the version.", callback=_print_version)
    ] = False,
) -> None:
    """Publish tables about people under differential privacy.

    Start with: privmic release visits.csv --id patient --epsilon 1 -o out.csv
    """


def _narrowed(words: list[str]) -> typer.Typer:
    """The app with just the command that is named, if one is, since Typer builds all that it has."""
    named = [each for each in app.registered_commands if each.callback and each.callback.__name__ in words]
    if not named:
        return app
    narrow = copy(app)
    narrow.registered_commands, narrow.registered_groups = named, []
    return narrow


def main() -> None:
    spelling = in_shell.set(True)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    logging.getLogger("privmic").addHandler(NoticeHandler())
    try:
        sys.exit(_narrowed(sys.argv[1:2])(prog_name="privmic", standalone_mode=False) or 0)
    except PrivMICError as error:
        print_error(str(error))
        sys.exit(error.exit_status)
    except typer.TyperException as error:
        _print_usage_error(error)
        sys.exit(error.exit_code)
    except OSError as error:  # files have messages of their own, so this is standard output
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the last flush would fail again
        print_error(f"{error.filename or 'Cannot print the result'}: {error.strerror}.")
        sys.exit(1)
    finally:
        in_shell.reset(spelling)


def _print_usage_error(error: typer.TyperException) -> None:
    """One line, like any other error. With no arguments there is no message: the help was printed."""
    if message := re.sub(r"\w+://\S+", "a URL", error.format_message()):  # which may hold a password
        context = getattr(error, "ctx", None)
        stop = "" if message.endswith((".", "?")) else "."
        print_error(f"{message}{stop} See `{context.command_path if context else 'privmic'} --help`.")
