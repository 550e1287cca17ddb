"""SWE-bench Verified: resolve a real issue in a Python repository, judged by the tests that came with its fix."""

from envharness.bridges.swebench.env import SwebenchEnv
from envharness.bridges.swebench.state import SwebenchState

__all__ = ["SwebenchEnv", "SwebenchState"]
