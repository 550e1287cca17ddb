"""MiniWoB++: small web pages with one task each, played in Chromium with no server."""

from envharness.bridges.miniwob.env import MiniWobEnv

__all__ = ["MiniWobEnv"]
