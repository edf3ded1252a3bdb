"""Lets a lease's holder say that it is being stopped from outside, before the signal takes effect.

It borrows faulthandler's handler, which can be set from any thread and also acts in native code.
"""

import contextlib
import faulthandler
import os
import select
import signal
import threading
from collections.abc import Callable, Iterator

from kjudge._base import fork

# What launchers, schedulers and a closed terminal send. Ctrl-C ends a lease by its exception.
_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
_MOST_DELAY = 1.0


class _Listener:
    def __init__(self) -> None:
        self._start_afresh()
        fork.register(self)

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._warned: list[Callable[[], None]] = []
        self._pipes: dict[int, tuple[int, int]] = {}  # By signal: the ends to read and to write.
        self._handlers: dict[int, object] = {}  # Python's own, of the signals that are caught.

    @contextlib.contextmanager
    def before_a_stop(self, action: Callable[[], None]) -> Iterator[None]:
        with self._lock:
            self._warned.append(action)
            if len(self._warned) == 1:
                self._catch()
        try:
            yield
        finally:
            with self._lock:
                if action in self._warned:  # A forked child has forgotten it.
                    self._warned.remove(action)
                if not self._warned:
                    self._let_go()

    def after_fork(self) -> None:
        self._let_go()
        for ends in self._pipes.values():
            os.close(ends[0])
            os.close(ends[1])
        self._start_afresh()

    def _catch(self) -> None:
        if not self._pipes:
            self._pipes = {number: os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC) for number in _SIGNALS}
            threading.Thread(target=self._listen, name="kjudge-signals", daemon=True).start()
        for number, (_, end) in self._pipes.items():
            if (handler := signal.getsignal(number)) != signal.SIG_IGN:
                self._handlers[number] = handler
                faulthandler.register(number, end, all_threads=True)

    def _let_go(self) -> None:
        while self._handlers:
            number, earlier = self._handlers.popitem()
            faulthandler.unregister(number)
            # That also undid a handler which a variant has set meanwhile.
            if (handler := signal.getsignal(number)) is not earlier:
                with contextlib.suppress(ValueError):
                    signal.signal(number, handler)

    def _listen(self) -> None:
        signals = {ends[0]: number for number, ends in self._pipes.items()}
        poller = select.poll()
        for end in signals:
            poller.register(end, select.POLLIN)
        while True:
            end, events = poller.poll()[0]
            if not events & select.POLLIN:
                return  # The program has closed it.
            with self._lock:
                self._let_go()
                actions = [threading.Thread(target=act, daemon=True) for act in self._warned]
            for action in actions:
                action.start()
            for action in actions:
                action.join(_MOST_DELAY)
            with contextlib.suppress(BlockingIOError):
                while os.read(end, 1 << 16):
                    pass
            os.kill(os.getpid(), signals[end])


before_a_stop = _Listener().before_a_stop
