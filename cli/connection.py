"""Opens the client, and maps its errors to command errors and exit codes."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from cli.errors import CommandError, ExitCode
from ume_client import Client, UmeError, Unauthorized, Unavailable, Unreachable


@contextmanager
def open_client(options: Namespace) -> Iterator[Client]:
    try:
        with Client(options.url) as client:
            yield client
    except Unreachable as error:
        hint = "Start the service with `ume serve`, or give its address with --url or UME_URL."
        raise CommandError(f"{error} {hint}", ExitCode.UNREACHABLE) from None
    except Unavailable as error:
        raise CommandError(str(error), ExitCode.UNREACHABLE) from None
    except Unauthorized as error:
        if error.status == 401 and not os.environ.get("UME_API_KEY"):
            raise CommandError("The service needs an API key: put it in UME_API_KEY.") from None
        raise CommandError(str(error)) from None
    except UmeError as error:
        raise CommandError(str(error)) from None
