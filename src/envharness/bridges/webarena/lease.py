"""An episode's sole use of one copy of the sites that it can write to. A killed process gives its locks back."""

import fcntl
import threading
import time
from pathlib import Path
from typing import IO

from envharness.bridges._browser.window import BrowserFault
from envharness.bridges._common import cache_root
from envharness.bridges.webarena.options import WRITABLE, Instance, Options
from envharness.bridges.webarena.sites import reset_site
from envharness.core.data import content_id
from envharness.core.errors import InputError

_WAIT_SECONDS = 1800
_holders: dict[str, int] = {}
"""By address, the thread of this process that leased it."""


class Lease:
    def __init__(self, options: Options, sites: list[str]) -> None:
        self._sites = [site for site in sites if site in WRITABLE]
        self._locks: dict[str, IO[str]] = {}
        try:
            self.instance = self._wait_for(options.instances())
            for site in self._sites:
                address = self.instance[site]
                if options.reset_command and not _file(address, "untouched").exists():
                    reset_site(options.reset_command, site, address)
                    _file(address, "untouched").touch()
        except BaseException:
            self.release()
            raise

    def _wait_for(self, instances: list[Instance]) -> Instance:
        deadline, names = time.monotonic() + _WAIT_SECONDS, " and ".join(self._sites)
        while not (free := next(filter(self._take, instances), None)):
            me = threading.get_ident()
            if all(any(_holders.get(instance[site]) == me for site in self._sites) for instance in instances):
                raise InputError(f"Every copy of {names} is in use by an episode that is still open. Close one first.")
            if time.monotonic() > deadline:
                raise BrowserFault(f"No copy of {names} came free within {_WAIT_SECONDS} seconds.")
            time.sleep(0.1)
        return free

    def _take(self, instance: Instance) -> bool:
        for address in {instance[site] for site in self._sites}:
            lock = _file(address, "lock").open("w")
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                lock.close()
                self.release()
                return False
            self._locks[address], _holders[address] = lock, threading.get_ident()
        return True

    def touch(self) -> None:
        """Called before an action, since any may write and a kill may follow."""
        for address in self._locks:
            _file(address, "untouched").unlink(missing_ok=True)

    def release(self) -> None:
        while self._locks:
            address, lock = self._locks.popitem()
            del _holders[address]
            lock.close()


def _file(address: str, kind: str) -> Path:
    folder = cache_root() / "webarena"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{content_id(address)}.{kind}"
