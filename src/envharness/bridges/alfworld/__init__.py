"""ALFWorld: household tasks in text, decided by each game file's own PDDL and grammar."""

from envharness.bridges.alfworld.env import AlfworldEnv
from envharness.bridges.alfworld.episode import AlfworldState

__all__ = ["AlfworldEnv", "AlfworldState"]
