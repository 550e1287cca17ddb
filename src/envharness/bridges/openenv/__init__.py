"""Any OpenEnv server."""

from envharness.bridges.openenv.env import OpenEnv

__all__ = ["OpenEnv"]
