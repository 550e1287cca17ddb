"""A program that writes the golden workbooks, which it carries, because the sandbox cannot see them."""

import base64
import hashlib

from envharness.bridges.spreadsheetbench.dataset import Case
from envharness.bridges.spreadsheetbench.workspace import INPUT, OUTPUT

_PROGRAM = """\
import base64, hashlib, pathlib
golden = {golden!r}
given = hashlib.sha256(pathlib.Path({input!r}).read_bytes()).hexdigest()
pathlib.Path({output!r}).write_bytes(base64.b64decode(golden[given]))
"""


def gold_program(cases: list[Case]) -> str:
    golden = {
        hashlib.sha256(case.input.read_bytes()).hexdigest(): base64.b64encode(case.golden.read_bytes()).decode()
        for case in cases
    }
    return _PROGRAM.format(golden=golden, input=INPUT, output=OUTPUT)
