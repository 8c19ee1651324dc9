"""Uvicorn's httptools protocol, extended for the requests that real clients send."""

import re
import threading
from typing import Any
from urllib.parse import quote

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from api.errors import MEDIA_TYPE
from service.problems import build_problem

DISCONNECT_EVENT_KEY = "disconnect_event"  # in `scope["state"]`; set when the connection closes

_NOT_ASCII = re.compile(rb"[\x80-\xff]+")
_FIRST_LINE = re.compile(rb"[^\n]{0,65536}")
_INVALID_HTTP_DETAIL = (
    "The request is not valid HTTP. Use http://, and percent-encode spaces and accents in the URL."
)


class Protocol(HttpToolsProtocol):
    """Accepts UTF-8 in URLs, declines protocol upgrades, and signals disconnection to request threads."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._between_requests = True
        self._disconnect_event = threading.Event()
        self.app_state = self.app_state | {DISCONNECT_EVENT_KEY: self._disconnect_event}

    def connection_lost(self, exc: Exception | None) -> None:
        self._disconnect_event.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._unset_keepalive_if_required()
        # curl sends `?label=café` as raw UTF-8, which httptools rejects.
        if self._between_requests and (line := _FIRST_LINE.match(data)) and not line[0].isascii():
            data = _NOT_ASCII.sub(lambda run: quote(run[0]).encode(), line[0]) + data[line.end() :]
        while data and self.parser is not None:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as upgrade:
                data = self._decline_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserError:
                self.send_400_response(_INVALID_HTTP_DETAIL)
                return

    def _decline_upgrade(self) -> bytes:
        """Reset the parser, and return the request's head without its Upgrade header, to be parsed again.

        httptools skips the body of a request with `Upgrade: h2c`, which Java and `curl --http2` send.
        """
        version = self.parser.get_http_version().encode()
        lines = [b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)]
        lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn configures it
        return b"\r\n".join([*lines, b"", b""])

    def on_message_begin(self) -> None:
        self._between_requests = False
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_headers_complete()
        elif self.parser.get_method() == b"CONNECT":  # an upgrade even without the header
            raise httptools.HttpParserError("CONNECT is not supported")

    def on_message_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        self._between_requests = True
        super().on_message_complete()
        if not self.pipeline:  # a large body pauses reading, which would hide a disconnection
            self.flow.resume_reading()

    def send_400_response(self, msg: str) -> None:
        body = build_problem(400, "bad_request", msg).model_dump_json()
        head = f"content-type: {MEDIA_TYPE}\r\ncontent-length: {len(body)}\r\nconnection: close"
        self.transport.write(f"HTTP/1.1 400 Bad Request\r\n{head}\r\n\r\n{body}".encode())
        self.transport.close()
