"""OfficeQA: questions about the U.S. Treasury Bulletins, answered by searching and reading them."""

from envharness.bridges.officeqa.env import OfficeQAEnv
from envharness.bridges.officeqa.scoring import is_correct, token_f1
from envharness.bridges.officeqa.tools import OfficeQAState

__all__ = ["OfficeQAEnv", "OfficeQAState", "is_correct", "token_f1"]
