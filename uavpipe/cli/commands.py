"""Commands made from settings, so that no flag is written twice."""

import sys
import typing
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any, NoReturn

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo

import uavpipe
from uavpipe.errors import InputError, WorkerError, in_words
from uavpipe.settings import flag

FAILED, BAD_INPUT, SOME_SKIPPED = 1, 2, 3


class Commands(click.Group):
    """Reports bad usage in one line, like any other bad input."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _one_line(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _one_line(ctx):
            return super().invoke(ctx)


@contextmanager
def _one_line(context: click.Context) -> Iterator[None]:
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except KeyboardInterrupt:  # `uavpipe.stopping` says so, and click would add two lines
        sys.exit(FAILED)
    except click.UsageError as error:
        cause = error.format_message()
        stop = "" if cause.rstrip(")").endswith((".", "?")) else "."
        _fail(f"{cause}{stop} See `{(error.ctx or context).command_path} --help`.", BAD_INPUT)


def make_command(
    name: str, function: str, arguments: str, settings: type[BaseModel], description: str
) -> click.Command:
    """A command that calls `uavpipe.<function>(*arguments, **flags)` and prints its summary.

    Spaces part the names, and one that ends in `...` takes one value or more. One in brackets is optional.
    """
    positional = [
        click.Argument([each.strip("[].")], nargs=-1 if each.endswith("...") else 1, required=each[0] != "[")
        for each in arguments.split()
    ]

    def call(**options: Any) -> None:
        try:
            outcome = getattr(uavpipe, function)(*[options.pop(str(each.name)) for each in positional], **options)
        except InputError as error:
            _fail(str(error), BAD_INPUT)
        except WorkerError as error:
            _fail(str(error), FAILED)
        except MemoryError:
            _fail("out of memory; close other programs, or use fewer --workers, and run again", FAILED)
        except OSError as error:
            _fail(in_words(error), FAILED)
        except ImportError as error:
            if not any(name in str(error) for name in ("libGL", "libglib", "libgthread")):
                raise
            _fail(f"OpenCV lacks a system library ({error}); run: apt-get install libgl1 libglib2.0-0", FAILED)
        # A console's code page may lack the letters of a file's name.
        encoding = sys.stdout.encoding or "utf-8"
        click.echo(outcome.summary.encode(encoding, "backslashreplace").decode(encoding))
        sys.exit(SOME_SKIPPED if outcome.skipped else 0)

    fields = sorted(settings.model_fields.items(), key=lambda item: item[0] != "out")
    config = click.Option(["--config"], metavar="FILE", help="YAML file with any of these options. Flags win.")
    parameters = [*positional, *(_option(*each) for each in fields), config]
    whole = description.partition("\n")[0]  # click would cut it short in the list of commands
    return click.Command(name, callback=call, params=parameters, help=description, short_help=whole)


def _option(name: str, field: FieldInfo) -> click.Option:
    """Values stay text or None here: the settings parse them, and supply the defaults after the config is read."""
    kinds = typing.get_args(field.annotation) or (field.annotation,)
    if bool in kinds:
        text = f"{field.description}{' [default: on]' * (field.default is True)}"
        return click.Option([f"{flag(name)}/--no-{flag(name)[2:]}"], default=None, help=text)
    if typing.get_origin(field.annotation) is tuple:
        return click.Option(
            [flag(name)], metavar="TEXT", multiple=True, help=field.description, callback=lambda *args: args[2] or None
        )
    choices = [choice for kind in kinds for choice in typing.get_args(kind) or (kind,) if isinstance(choice, str)]
    metavar = "|".join(choices) or (
        "PATH" if Path in kinds else "TEXT" if str in kinds else "DATE" if date in kinds else "N"
    )
    default = " [required]" if field.is_required() else "" if field.default is None else f" [default: {field.default}]"
    return click.Option([flag(name)], metavar=metavar, help=f"{field.description}{default}")


def _fail(message: str, code: int) -> NoReturn:
    click.echo(f"uavpipe: {' '.join(message.splitlines())}", err=True)
    sys.exit(code)
