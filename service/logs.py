"""Logs as JSON lines on standard error."""

import contextlib
import faulthandler
import json
import logging
import os
import sys
import threading
import time
import traceback
from contextvars import ContextVar

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_ENCODER = json.JSONEncoder(separators=(",", ":"), default=str, check_circular=False)
_STANDARD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "color_message"}


def write_log_line(level: str, logger: str, message: str, fields: dict[str, object]) -> None:
    """Write one log line. The access log calls this directly, as `logging` would triple its cost."""
    line = {"time": round(time.time(), 3), "level": level, "logger": logger, "message": message, **fields}
    if identifier := request_id.get():
        line["request_id"] = identifier
    with contextlib.suppress(OSError):  # a log on a full disk must not fail requests
        sys.stderr.write(_ENCODER.encode(line) + "\n")


class JsonLinesHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD_ATTRIBUTES}
        if record.exc_info:
            fields["traceback"] = "".join(traceback.format_exception(*record.exc_info))
        write_log_line(record.levelname.lower(), record.name, record.getMessage(), fields)


def configure_logging(level: str) -> None:
    root = logging.getLogger()
    root.setLevel(level.upper())
    if not any(isinstance(handler, JsonLinesHandler) for handler in root.handlers):
        root.addHandler(JsonLinesHandler())


def redirect_stderr_to_log() -> None:
    """Redirect file descriptor 2, to which image libraries print warnings, through a pipe to the log.

    Not for workers: they restart by exec, which would keep the pipe but lose its reader thread.
    """
    if sys.stderr is not sys.__stderr__:  # already redirected, here or by a host program
        return
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    faulthandler.enable(sys.stderr)  # a crash traceback would be lost in the pipe
    logging.captureWarnings(capture=True)
    read_fd, write_fd = os.pipe()
    os.set_blocking(write_fd, False)  # drop excess output rather than block a decoder
    os.dup2(write_fd, 2)
    os.close(write_fd)
    threading.Thread(target=_log_lines, args=(read_fd,), name="stderr reader", daemon=True).start()


def _log_lines(descriptor: int) -> None:
    with os.fdopen(descriptor, errors="replace") as lines:
        for line in filter(str.strip, lines):
            logging.getLogger("libraries").info(line.strip())
