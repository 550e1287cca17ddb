import os

import pytest

_PROVIDER_PREFIXES = ("OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "RAY_ADDRESS")


@pytest.fixture(autouse=True)
def no_models_from_the_shell(monkeypatch):
    """Otherwise a developer's own MODEL and keys would turn keyless tests into paid calls."""
    for name in list(os.environ):
        if name in ("MODEL", "EH_EMBED_MODEL") or name.startswith(_PROVIDER_PREFIXES):
            monkeypatch.delenv(name)
