import asyncio
import itertools
from collections.abc import Awaitable, Callable
from typing import Any

from ._wire import BroodError, Message, Wire, result_of


class Connection:
    """Matches answers to calls, and fails those that are left when the socket closes."""

    def __init__(
        self,
        wire: Wire,
        notify: Callable[[str, Any], None],
        explain_loss: Callable[[], Awaitable[str]],
    ) -> None:
        self._wire = wire
        self._numbers = itertools.count(1)
        self._pending: dict[int, asyncio.Future[Message | None]] = {}
        self.closed = asyncio.create_task(self._read(notify, explain_loss))
        """Gives the reason, once the socket has closed."""

    async def call(self, method: str, params: object) -> Any:
        if self._wire.writable:
            number = next(self._numbers)
            self._wire.send(number, method, params)
            answered = self._pending[number] = asyncio.get_running_loop().create_future()
            if response := await answered:
                return result_of(response)
        raise BroodError("disconnected", await asyncio.shield(self.closed))

    async def close(self) -> None:
        """brood still answers what it can, such as a wait for a run that this interrupts."""
        self._wire.end()
        await asyncio.wait([self.closed])

    async def _read(
        self, notify: Callable[[str, Any], None], explain_loss: Callable[[], Awaitable[str]]
    ) -> str:
        try:
            while message := await self._wire.receive():
                if "method" in message:
                    notify(message["method"], message["params"])
                else:
                    self._settle(message["id"], message)
        except ValueError as error:
            return f"cannot read brood's answer: {error}"
        finally:
            self._wire.close()
            for number in list(self._pending):
                self._settle(number, None)
        return await explain_loss()

    def _settle(self, number: int, response: Message | None) -> None:
        answered = self._pending.pop(number, None)
        if answered and not answered.cancelled():
            answered.set_result(response)
