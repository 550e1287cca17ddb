"""Runs in a sandbox with only the standard library: turns in.xlsx into a calculated out.xlsx, on each request.

It loads LibreOffice as a library, through LibreOfficeKit's C interface, so it needs no Python bindings.
"""

import ctypes
import faulthandler
import os
import sys
from pathlib import Path
from typing import Any

# Positions in the C structs of an office and of a document, whose first member is their size.
_DESTROY, _LOAD, _SAVE_AS = 1, 2, 2
_SETTINGS = {
    ("Calc/Formula/Load", "OOXMLRecalcMode"): "0",  # always
    ("Calc/Content/Update", "Link"): "1",  # never
    ("Common/Security/Scripting", "DisableMacrosExecution"): "true",
    ("Common/Security/Scripting", "BlockUntrustedRefererLinks"): "true",
    ("Common/Misc", "UseLocking"): "false",
}


def _call(owner: int, position: int, result: Any, *texts: bytes | None) -> Any:
    members = ctypes.cast(owner, ctypes.POINTER(ctypes.POINTER(ctypes.c_void_p)))[0]
    return ctypes.CFUNCTYPE(result, ctypes.c_void_p, *[ctypes.c_char_p] * len(texts))(members[position])(owner, *texts)


def _start(library: Path) -> int:
    profile = Path("/tmp/profile")
    (profile / "user").mkdir(parents=True)
    items = "".join(
        f'<item oor:path="/org.openoffice.Office.{group}"><prop oor:name="{name}"><value>{value}</value></prop></item>'
        for (group, name), value in _SETTINGS.items()
    )
    settings = f'<oor:items xmlns:oor="http://openoffice.org/2001/registry">{items}</oor:items>'
    (profile / "user" / "registrymodifications.xcu").write_text(settings)
    hook = ctypes.CDLL(str(library)).libreofficekit_hook_2
    hook.restype = ctypes.c_void_p
    return int(hook(bytes(library.parent), profile.as_uri().encode()))


def _calculate(office: int) -> None:
    if document := _call(office, _LOAD, ctypes.c_void_p, Path("in.xlsx").absolute().as_uri().encode()):
        _call(document, _SAVE_AS, ctypes.c_int, Path("out.xlsx").absolute().as_uri().encode(), b"xlsx", None)
        _call(document, _DESTROY, None)


def serve(library: Path) -> None:
    """A request is a line with the seconds allowed. The reply, like the sign of being ready, is one byte."""
    with Path("requests").open() as requests, Path("replies").open("wb", buffering=0) as replies:
        office = _start(library)
        replies.write(b".")
        for seconds in requests:
            faulthandler.dump_traceback_later(float(seconds), exit=True)  # works while C code has control
            _calculate(office)
            faulthandler.cancel_dump_traceback_later()
            replies.write(b".")
    os._exit(0)  # LibreOffice's own exit handlers can hang


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
