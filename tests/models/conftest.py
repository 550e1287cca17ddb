import os
import re
import socket

import pytest

_MODEL_VARIABLE = re.compile(r"(OPENAI|ANTHROPIC|GEMINI|GOOGLE|VERTEXAI)_.*|MODEL|EH_EMBED_MODEL")


@pytest.fixture(autouse=True)
def only_loopback(request, monkeypatch):
    """Hides the developer's keys, and stops a quick test before it connects to anything but this machine."""
    is_quick = not request.node.get_closest_marker("slow")  # slow tests download models
    for name in list(os.environ):
        if _MODEL_VARIABLE.fullmatch(name) or (is_quick and name.lower().endswith("_proxy")):
            monkeypatch.delenv(name)
    strays = []

    def guarded(function, host_in):
        def checked(*arguments, **options):
            if (host := host_in(arguments)) not in ("127.0.0.1", b"127.0.0.1"):
                strays.append(host)
                raise OSError(f"A test may not reach {host}")
            return function(*arguments, **options)

        return checked

    if is_quick:
        monkeypatch.setattr(socket, "getaddrinfo", guarded(socket.getaddrinfo, lambda arguments: arguments[0]))
        monkeypatch.setattr(socket.socket, "connect", guarded(socket.socket.connect, lambda arguments: arguments[1][0]))
    yield
    assert not strays
