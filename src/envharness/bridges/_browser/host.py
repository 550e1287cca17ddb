"""The browser's process. Synchronous Playwright cannot share a thread with an event loop, so it gets its own."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from envharness.bridges._browser.chromium import kill_browsers
from envharness.bridges._browser.window import BrowserFault, Window
from envharness.core.errors import InputError, describe

_windows: dict[int, Window] = {}


def open_window(key: int, kind: Callable[..., Window], *args: Any) -> None:
    _windows[key] = kind(*args)


def use_window(key: int, method: Callable[..., Any], *args: Any) -> Any:
    return getattr(_windows[key], method.__name__)(*args)  # by name, so that a subclass's method is found


def close_window(key: int) -> None:
    if window := _windows.pop(key, None):
        window.close()


def _end() -> None:
    try:
        kill_browsers()
    finally:
        os.killpg(0, signal.SIGKILL)


def _end_with_owner() -> None:
    os.read(0, 1)  # the owner holds the other end, so this returns however it dies
    _end()


def serve() -> None:
    threading.Thread(target=_end_with_owner).start()
    connection = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)  # a child that kept it open would hide this process's death
    try:
        while True:
            connection.send(_answer(*connection.recv()))
    finally:
        _end()


def _answer(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    try:
        return function(*args)
    except (InputError, BrowserFault) as error:
        return error
    except Exception as error:  # of a class that the owner may not be able to unpickle
        return BrowserFault(f"The browser failed: {describe(error)}")
