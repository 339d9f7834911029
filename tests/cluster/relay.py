"""The network between a supervisor and the API server, which a test can cut, silence or slow."""

import asyncio
import re
import threading
from collections import Counter
from contextlib import suppress
from ssl import SSLContext
from typing import Literal

from node import API_PORT

# To the cluster, and from it.
Way = Literal["up", "down"]


class Relay:
    def __init__(self, one_way_seconds: float = 0) -> None:
        self.delay = one_way_seconds
        self.held: Way | None = None
        self.writers: set[asyncio.StreamWriter] = set()
        self.silenced: set[asyncio.StreamWriter] = set()
        self.loop = asyncio.new_event_loop()
        server = self.loop.run_until_complete(asyncio.start_server(self.serve, "127.0.0.1"))
        self.port: int = server.sockets[0].getsockname()[1]
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def cut(self) -> None:
        """Closes the present connections."""
        for writer in self.writers.copy():
            self.loop.call_soon_threadsafe(writer.close)

    def hold(self, way: Way | None) -> None:
        """Keeps back what goes this way, and lets the rest through."""
        self.held = way

    def silence(self) -> None:
        """The present connections carry nothing more, not even their end."""
        self.silenced |= self.writers

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection("127.0.0.1", API_PORT)
        self.writers |= {writer, to_server}
        await asyncio.gather(
            self.carry(reader, to_server, "up"), self.carry(from_server, writer, "down")
        )

    async def carry(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, way: Way
    ) -> None:
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                while self.held == way:
                    await asyncio.sleep(0.01)
                self.loop.call_later(self.delay, self.deliver, writer, data)
        self.loop.call_later(self.delay, self.deliver, writer, b"")

    def deliver(self, writer: asyncio.StreamWriter, data: bytes) -> None:
        if writer in self.silenced or writer.is_closing():
            return
        if data:
            writer.write(data)
        else:
            writer.close()


class Proxy(Relay):
    """An HTTP proxy, which leads only to the API server."""

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await super().serve(reader, writer)


class Overloaded(Relay):
    """Plain HTTP before the API server. Each distinct request first gets all of `statuses`."""

    def __init__(self, login: SSLContext, *statuses: int) -> None:
        self.login, self.statuses = login, statuses
        self.attempts: Counter[bytes] = Counter()
        super().__init__()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        head = await reader.readuntil(b"\r\n\r\n")
        length = re.search(rb"content-length: (\d+)", head)
        body = await reader.readexactly(int(length[1]) if length else 0)
        request, rest = head.split(b"\r\n", 1)
        self.attempts[request] += 1
        if left := self.statuses[self.attempts[request] - 1 :]:
            writer.write(b"HTTP/1.1 %d Busy\r\nconnection: close\r\n\r\n" % left[0])
            writer.close()
            return
        from_server, to_server = await asyncio.open_connection(
            "127.0.0.1", API_PORT, ssl=self.login
        )
        close = b"" if b"upgrade" in rest else b"connection: close\r\n"
        to_server.write(request + b"\r\n" + close + rest + body)
        await asyncio.gather(
            self.carry(reader, to_server, "up"), self.carry(from_server, writer, "down")
        )
