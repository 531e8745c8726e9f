"""An event loop on a thread of its own, through which any thread can await a coroutine."""

from __future__ import annotations

import asyncio
import math
import os
import selectors
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from .errors import Error

_Returned = TypeVar("_Returned")


class LoopThread:
    def __init__(self) -> None:
        self.pid = os.getpid()
        # Not epoll, whose registrations a forked child would share with us and could undo.
        self._loop = asyncio.SelectorEventLoop(selectors.PollSelector())
        # Under -X dev, asyncio warns of any step over 100 ms. Here that only means a busy machine or a contended GIL:
        # none of the caller's code runs on this loop.
        self._loop.slow_callback_duration = math.inf
        self._lock = threading.RLock()
        self._stopping = False
        self._thread = threading.Thread(target=self._serve, name="sallyport", daemon=True)
        self._thread.start()

    def wait(self, coroutine: Coroutine[Any, Any, _Returned]) -> _Returned:
        """An interruption, such as Ctrl-C, cancels the coroutine."""
        with self._lock:
            if self._stopping or self.pid != os.getpid():
                coroutine.close()
                raise Error("the client is closed" if self._stopping else "a run cannot be used across a fork")
            future = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()

    def stop(self, last: Coroutine[Any, Any, None]) -> None:
        """Runs `last`, which must bring every other coroutine to its end."""
        with self._lock:
            if self._stopping or self.pid != os.getpid():
                last.close()
                return
            self._stopping = True
            asyncio.run_coroutine_threadsafe(self._finish(last), self._loop)
        if threading.current_thread() is not self._thread:  # the garbage collector can call from anywhere
            self._thread.join()

    async def _finish(self, last: Coroutine[Any, Any, None]) -> None:
        try:
            await last
            while others := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.wait(others)
        finally:
            self._loop.call_soon(self._loop.stop)

    def _serve(self) -> None:
        try:
            self._loop.run_forever()
        finally:
            self._loop.close()
