"""WebArena: tasks on your own copies of a shop, its admin, a forum, GitLab, a map and Wikipedia."""

from envharness.bridges.webarena.env import WebArenaEnv

__all__ = ["WebArenaEnv"]
