import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from typing import Any, Unpack

from . import api
from ._connection import Connection
from ._events import Subscriptions
from ._host_tools import HostTools
from ._session import Session
from ._sidecar import Sidecar, own_binary
from ._wire import Wire

StrPath = str | os.PathLike[str]


class Client(api.Methods):
    """A client of one supervisor, from `launch` or `attach`."""

    def __init__(self, socket: str, wire: Wire, sidecar: Sidecar | None) -> None:
        async def explain_loss() -> str:
            if wire.ended:
                return "this client is closed"
            return (sidecar and await sidecar.fate()) or f"brood hung up on {socket}"

        self.socket = socket
        """The path that others can attach to."""
        self._host_tools = HostTools(self)
        self._subscriptions = Subscriptions(socket, explain_loss)
        self._connection = Connection(wire, self._host_tools.notified, explain_loss)
        self._connection.closed.add_done_callback(lambda _: self._host_tools.cancel_all())

    async def open(self, cwd: StrPath = ".", **options: Unpack[api.OpenOptions]) -> Session:
        """Opens a session, by default in the host's working directory."""
        params: api.SessionOpen = {**options, "cwd": os.path.abspath(cwd)}
        opened = await self.call("session/open", params)
        return Session(self, opened["sessionId"], self._host_tools, self._subscriptions)

    def events(
        self, session_id: api.SessionId, **options: Unpack[api.EventOptions]
    ) -> AbstractAsyncContextManager[AsyncIterator[api.Event]]:
        """A session's stored events, and then each new one.

        A run that starts inside the `async with` is seen with all its deltas. They end when this
        client is closed, or closes the session.
        """
        return self._subscriptions.open({**options, "sessionId": session_id})

    async def decide(
        self,
        approval_id: api.ApprovalId,
        decision: api.Decision,
        **options: Unpack[api.DecideOptions],
    ) -> None:
        """Answers an `approval/requested` event."""
        params: api.ApprovalDecide = {**options, "approvalId": approval_id, "decision": decision}
        await self.call("approval/decide", params)

    async def aclose(self) -> None:
        """Hangs up, which interrupts the runs of its sessions that are not detached."""
        self._subscriptions.end()
        await self._connection.close()

    async def _request(self, method: str, params: object) -> Any:
        return await self._connection.call(method, params)


@asynccontextmanager
async def launch(
    binary: StrPath | None = None, *, args: Sequence[str] = (), env: Mapping[str, str] = os.environ
) -> AsyncIterator[Client]:
    """Starts a supervisor, which stops with all its runs when the block or the host ends.

    `binary` is by default `BROOD_BIN`, or else this package's own, or else `brood` on the `PATH`.
    `args` are more flags for `brood serve`, and `env` is its whole environment. What it prints
    goes to the logger `brood`.
    """
    found = binary or env.get("BROOD_BIN") or own_binary() or "brood"
    sidecar = Sidecar(os.fspath(found), args, env)
    try:
        async with aclosing(await _connect(await sidecar.listening(), sidecar)) as client:
            yield client
    finally:
        await sidecar.stop()


@asynccontextmanager
async def attach(socket: StrPath) -> AsyncIterator[Client]:
    """Connects to a supervisor that is running, by its socket's path, until the block ends."""
    async with aclosing(await _connect(os.fspath(socket), None)) as client:
        yield client


async def _connect(socket: str, sidecar: Sidecar | None) -> Client:
    client = Client(socket, await Wire.connect(socket), sidecar)
    try:
        await client.call("initialize", {"protocolVersion": api.PROTOCOL_VERSION})
    except BaseException:
        await client.aclose()
        raise
    return client
