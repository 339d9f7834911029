"""JSON-RPC 2.0, one message a line."""

import asyncio
import json
from collections import deque
from contextlib import suppress
from typing import Any

from . import api

MAX_LINE_MIB = 32
CHUNK_BYTES = 65536

Message = dict[str, Any]


class BroodError(Exception):
    """A refusal from brood, or with the code `disconnected`, the loss of it."""

    def __init__(self, code: api.ErrorCode, message: str, field: str | None = None) -> None:
        super().__init__(code, message, field)
        self.code = code
        self.message = message
        self.field = field
        """The one field of the request that is at fault, if there is one."""

    def __str__(self) -> str:
        return self.message


class Wire:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._lines = deque[bytearray]()
        self._partial = bytearray()
        self.ended = False

    @classmethod
    async def connect(cls, path: str) -> "Wire":
        try:
            return cls(*await asyncio.open_unix_connection(path))
        except OSError as error:
            message = f"cannot connect to brood at {path}: {error}"
            raise BroodError("disconnected", message) from error

    @property
    def writable(self) -> bool:
        return not (self.ended or self._writer.is_closing())

    def send(self, number: int, method: str, params: object) -> None:
        request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        # brood cannot read the id of a line that is too long or has a NaN, so its refusal would
        # answer no call.
        line = json.dumps(request, ensure_ascii=False, allow_nan=False).encode() + b"\n"
        if len(line) > MAX_LINE_MIB << 20:
            message = f"a {method} request may be at most {MAX_LINE_MIB} MiB"
            raise BroodError("line_too_long", message)
        self._writer.write(line)

    async def receive(self) -> Message | None:
        """The next message, or None once the socket closes or breaks. A cancel loses nothing."""
        # `readline` would need a limit above the longest line, and buffer twice that.
        with suppress(OSError):
            while not self._lines and (chunk := await self._reader.read(CHUNK_BYTES)):
                *line_ends, rest = chunk.split(b"\n")
                for line_end in line_ends:
                    self._lines.append(self._partial + line_end)
                    self._partial.clear()
                self._partial += rest
        return json.loads(self._lines.popleft()) if self._lines else None

    def end(self) -> None:
        """Stops writing. brood sends what it still owes, and then hangs up."""
        self.ended = True
        with suppress(OSError):
            self._writer.write_eof()

    def close(self) -> None:
        self._writer.close()


def result_of(response: Message) -> Any:
    if error := response.get("error"):
        raise BroodError(error["data"]["code"], error["message"], error["data"].get("field"))
    return response["result"]
