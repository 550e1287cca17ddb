"""SpreadsheetBench: requests from spreadsheet forums, solved by Python code in a sandbox."""

from envharness.bridges.spreadsheetbench.env import SpreadsheetBenchEnv
from envharness.bridges.spreadsheetbench.episode import SpreadsheetState
from envharness.bridges.spreadsheetbench.libreoffice import CannotCalculate

__all__ = ["CannotCalculate", "SpreadsheetBenchEnv", "SpreadsheetState"]
