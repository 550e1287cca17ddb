"""A Gymnasium environment whose actions are discrete or text."""

from envharness.bridges.gymnasium.env import GymnasiumEnv

__all__ = ["GymnasiumEnv"]
