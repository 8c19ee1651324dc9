"""`ume serve`, `ume worker` and `ume compile`."""

import contextlib
import os
from argparse import Namespace
from collections.abc import Iterator

import platformdirs

from cli.errors import CommandError, ExitCode
from cli.server.jit_cache import configure_jit_cache
from cli.server.key_file import load_or_create_key
from cli.server.launcher import run_stack
from cli.server.supervisor import interrupt_on_signals
from service.settings import SettingsError, load_settings


def run_serve(options: Namespace) -> ExitCode:
    if options.key_file and not os.environ.get("UME_API_KEYS"):
        os.environ["UME_API_KEYS"] = load_or_create_key(options.key_file)
    overrides = {name: getattr(options, name) for name in ("host", "port", "processes")}
    with _convert_settings_errors():
        settings = load_settings(**{name: value for name, value in overrides.items() if value is not None})
    data_dir = options.data_dir or platformdirs.user_data_path("ume-service")
    interrupt_on_signals()
    with contextlib.suppress(KeyboardInterrupt), configure_jit_cache():
        run_stack(settings, data_dir=data_dir.absolute(), workers=options.workers)
    return ExitCode.OK


def run_worker(options: Namespace) -> ExitCode:
    with configure_jit_cache(), _convert_settings_errors():
        from workers.main import main

        main()
    return ExitCode.OK


def run_compile(options: Namespace) -> ExitCode:
    with configure_jit_cache():
        from cli.server.warm_up import compile_all_kernels

        compile_all_kernels()
    return ExitCode.OK


@contextlib.contextmanager
def _convert_settings_errors() -> Iterator[None]:
    try:
        yield
    except SettingsError as error:
        raise CommandError(str(error)) from None
