"""The `ume` command."""

import gc
import os
import pkgutil
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence

from cli.errors import CommandError, ExitCode
from cli.parser import build_parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = build_parser()
    options = parser.parse_args(arguments)
    if options.version:
        from importlib.metadata import version

        print(version("ume-service"))
        return ExitCode.OK
    if "function" not in options:
        parser.print_help(sys.stderr)
        return ExitCode.USAGE
    try:
        return int(_import_command(options.function)(options))
    except CommandError as error:
        print(f"ume: {error}", file=sys.stderr)
        return error.status
    except BrokenPipeError:  # the reader, such as `head`, closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ExitCode.FAILED
    except OSError as error:
        print(
            f"ume: {error.filename}: {error.strerror}" if error.filename else f"ume: {error}", file=sys.stderr
        )
        return ExitCode.FAILED
    except KeyboardInterrupt:
        return ExitCode.INTERRUPTED


def _import_command(name: str) -> Callable[[Namespace], int]:
    """Import with the garbage collector off: it would take a third of a short command's run time."""
    # httpx imports its own optional command line, with click, rich and pygments, unless that import fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    gc.disable()
    command: Callable[[Namespace], int] = pkgutil.resolve_name(name)
    gc.freeze()
    gc.enable()
    return command
