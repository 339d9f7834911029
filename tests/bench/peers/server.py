"""The model's HTTP server. It has one thread and little code, as its time is in every figure."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from model import APIS, Json, Reply, event_stream

NOT_FOUND = b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n"
OK = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: %d\r\n\r\n%s"


@dataclass
class Request:
    text: str
    body: Json
    arrived: float
    """When its last byte was read, before it was parsed."""
    answered: float = float("nan")
    """Just before the one write of the whole response."""

    @property
    def messages(self) -> list[Json]:
        return self.body.get("messages") or self.body.get("input") or []


Answer = Callable[[Request], Awaitable[Reply]]


@asynccontextmanager
async def serve(answer: Answer) -> AsyncIterator[str]:
    """Gives the server's URL. `answer` may wait, to hold a request open."""
    tasks: list[asyncio.Task[None]] = []

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tasks.append(asyncio.create_task(converse(answer, reader, writer)))

    server = await asyncio.start_server(accept, "127.0.0.1", 0, backlog=1024, limit=1 << 22)
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks)


async def converse(
    answer: Answer, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    try:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                writer.write(await respond(answer, reader))
                await writer.drain()
    finally:
        writer.close()


async def respond(answer: Answer, reader: asyncio.StreamReader) -> bytes:
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    fields = (line.partition(":") for line in lines)
    data = await read_body(reader, {name.lower(): value.strip() for name, _, value in fields})
    arrived = time.monotonic()
    method, target, _ = first.split()
    api = APIS.get(target.partition("?")[0])
    if method != "POST" or api is None:
        return NOT_FOUND
    request = Request(data.decode(), json.loads(data), arrived)
    stream = event_stream(api, await answer(request)).encode()
    request.answered = time.monotonic()
    return OK % (len(stream), stream)


async def read_body(reader: asyncio.StreamReader, headers: dict[str, str]) -> bytes:
    if headers.get("transfer-encoding") != "chunked":
        return await reader.readexactly(int(headers.get("content-length", 0)))
    data = b""
    while size := int(await reader.readline() or b"0", 16):
        data += (await reader.readexactly(size + 2))[:-2]
    await reader.readline()
    return data
