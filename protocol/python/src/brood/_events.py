from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from . import api
from ._wire import BroodError, Message, Wire, result_of


class Events(AsyncIterator[api.Event]):
    """Not a generator, which a timeout around `anext` would end."""

    def __init__(self, wire: Wire, explain_loss: Callable[[], Awaitable[str]]) -> None:
        self._wire = wire
        self._explain_loss = explain_loss
        self._early = deque[Message]()

    async def subscribe(self, params: api.EventsSubscribe) -> None:
        self._wire.send(1, "events/subscribe", params)
        while message := await self._wire.receive():
            if "id" in message:
                result_of(message)
                return
            # A replay can begin before the request is answered.
            self._early.append(message)

    async def __anext__(self) -> api.Event:
        while message := self._early.popleft() if self._early else await self._wire.receive():
            if message["method"] == "event":
                event: api.Event = message["params"]
                return event
        if self._wire.ended:
            raise StopAsyncIteration
        raise BroodError("disconnected", await self._explain_loss())


class Subscriptions:
    """Each has a socket of its own, which is read only as fast as its events are taken.

    So a slow reader holds up no call, and its backlog stays with brood.
    """

    def __init__(self, path: str, explain_loss: Callable[[], Awaitable[str]]) -> None:
        self._path = path
        self._explain_loss = explain_loss
        self._open: dict[Wire, api.SessionId] = {}

    @asynccontextmanager
    async def open(self, params: api.EventsSubscribe) -> AsyncIterator[AsyncIterator[api.Event]]:
        wire = await Wire.connect(self._path)
        self._open[wire] = params["sessionId"]
        try:
            events = Events(wire, self._explain_loss)
            await events.subscribe(params)
            yield events
        finally:
            del self._open[wire]
            wire.end()
            wire.close()

    def end(self, session_id: api.SessionId | None = None) -> None:
        """Ends a session's, or all of them, after the events that are on their way."""
        for wire, followed in self._open.items():
            if session_id in (None, followed):
                wire.end()
