"""A script that runs Fast Downward: `[domain, problem]` in, as JSON, and the operators' names out, on the last line."""

import ctypes
import json
import sys


def plan(domain: str, problem: str) -> list[str]:
    import fast_downward

    _, sas = fast_downward.pddl2sas(domain, problem, optimize=True)
    library = fast_downward.load_lib()
    if not library.solve_sas(sas.encode(), False):
        return []
    operators = (fast_downward.Operator * library.get_last_plan_length())()
    library.get_last_plan(operators)
    return [operator.name for operator in operators]


if __name__ == "__main__":
    names = plan(*json.load(sys.stdin))
    ctypes.CDLL(None).fflush(None)  # or the library's buffered log would follow the answer
    print("\n" + json.dumps(names))
