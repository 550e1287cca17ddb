"""Wrap a frozen environment in layers, aim them at an agent's weaknesses, and measure the gain."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from envharness._public import *  # noqa: F403
else:
    # Loaded on first use, so that `envharness --help` does not wait for pydantic.
    def __getattr__(name: str) -> Any:
        if name.startswith("_") and name not in ("__all__", "__version__"):
            raise AttributeError(name)
        public = importlib.import_module("envharness._public")
        if name != "__all__" and name not in public.__all__:
            raise AttributeError(f"module 'envharness' has no attribute '{name}'")
        return getattr(public, name)

    def __dir__() -> list[str]:
        return list(__getattr__("__all__"))
