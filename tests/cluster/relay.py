"""The network between a supervisor and the API server, which a test can cut, silence or slow."""

import asyncio
import threading
from contextlib import suppress

from node import API_PORT


class Relay:
    def __init__(self, one_way_seconds: float = 0) -> None:
        self.delay = one_way_seconds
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

    def silence(self) -> None:
        """The present connections carry nothing more, not even their end."""
        self.silenced |= self.writers

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection("127.0.0.1", API_PORT)
        self.writers |= {writer, to_server}
        await asyncio.gather(self.carry(reader, to_server), self.carry(from_server, writer))

    async def carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                self.loop.call_later(self.delay, self.deliver, writer, data)
        self.loop.call_later(self.delay, self.deliver, writer, b"")

    def deliver(self, writer: asyncio.StreamWriter, data: bytes) -> None:
        if writer in self.silenced or writer.is_closing():
            return
        if data:
            writer.write(data)
        else:
            writer.close()
