"""Group commit: the calls that arrive during one commit share the next."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, cast

from steadyarm.core.errors import InputError
from steadyarm.live.stored import Store, UnknownNameError
from steadyarm.storage.replica import Replica

type _Call = Callable[[Any], Any]

# asyncio joins its default executor at shutdown, so a policy in an infinite loop would block
# Ctrl-C there. The command exits without joining this one, and the open transaction rolls back.
# A log that waits for its lock occupies a thread, so there are more threads than cores.
_executor = ThreadPoolExecutor(64, thread_name_prefix="steadyarm-commit")


class BatchRunner[R: Replica[Any]]:
    """Runs calls on a store's replicas of one type, off the event loop."""

    def __init__(self, store: Store, replica_type: type[R]) -> None:
        self._store, self._replica_type = store, replica_type
        # A name has an entry in both for as long as its task runs.
        self._queues: dict[str, list[tuple[_Call, asyncio.Future[Any]]]] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def run[Result](self, name: str, call: Callable[[R], Result]) -> Result:
        """Return `call(replica)` once it is committed."""
        future = asyncio.get_running_loop().create_future()
        if name not in self._queues:
            self._queues[name] = []
            self._tasks[name] = asyncio.create_task(self._drain_queue(name))
        self._queues[name].append((call, future))
        result = await future
        if isinstance(result, Exception):
            raise result
        return cast(Result, result)

    async def _drain_queue(self, name: str) -> None:
        try:
            while self._queues[name]:
                (calls, futures), self._queues[name] = zip(*self._queues[name], strict=True), []
                try:
                    results = await run_in_thread(self._commit, name, calls)
                except Exception as error:
                    results = [error] * len(calls)
                for future, result in zip(futures, results, strict=True):
                    if not future.cancelled():
                        future.set_result(result)
        finally:
            del self._queues[name], self._tasks[name]

    def _commit(self, name: str, calls: tuple[_Call, ...]) -> list[Any]:
        # If the cached replica's log has been deleted, a new one may have its name.
        with suppress(UnknownNameError):
            return _run_batch(self._store.find(self._replica_type, name, trust_cache=True), calls)
        return _run_batch(self._store.find(self._replica_type, name), calls)


def run_in_thread[Result](call: Callable[..., Result], *arguments: Any) -> asyncio.Future[Result]:
    return asyncio.get_running_loop().run_in_executor(_executor, call, *arguments)


def _run_batch(replica: Replica[Any], calls: tuple[_Call, ...]) -> list[Any]:
    with replica.batch(_executor):
        return [catch_input_error(call, replica) for call in calls]


def catch_input_error[Result](call: Callable[..., Result], *arguments: Any) -> Result | InputError:
    """Return an `InputError` instead of raising it: it changes nothing, so the batch continues."""
    try:
        return call(*arguments)
    except InputError as error:
        return error
