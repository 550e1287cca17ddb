"""The scorer. The cases written here are model-written."""

import os
from pathlib import Path

import pytest

from envharness.bridges.officeqa import is_correct, token_f1
from envharness.core.files import json_lines


@pytest.mark.skipif(not os.environ.get("ENVHARNESS_TEST_DATA"), reason="ENVHARNESS_TEST_DATA is not set")
def test_it_agrees_with_the_official_scorer():
    cases = [case for _, case in json_lines(Path(os.environ["ENVHARNESS_TEST_DATA"], "officeqa/scorer_cases.jsonl"))]
    ours = [[is_correct(case["answer"], case["prediction"], limit) for limit in (0, 0.01)] for case in cases]
    assert len(cases) == 55
    assert ours == [[case["score"], case["score_at_1_percent"]] for case in cases]


@pytest.mark.parametrize(
    ("answer", "prediction", "verdict"),
    [
        ("7,415", "7415 in 1953", True),
        ("7,415", "7415\nbecause the table says so", False),
        ("7,415", "7415" + " really" * 40, False),
        ("7,415", "Unable to determine, maybe 7415", False),
        ("7,415", "<final_answer>1</final_answer>\nNo: <FINAL_ANSWER> 7415 </FINAL_ANSWER>", True),
        ("-1,950", "($1,950)", True),
        ("-1950", "(1950)", False),
        ("[100, 200]", "[100,200]", True),
        ("[100,200]", "[100, 200]", True),
        ("[1,100, 2,200]", "[1100, 2200]", True),
        ("[1,100, 2,200]", "[1, 100, 2, 200]", False),
        ("[Norway, 4.5]", "[Sweden, 4.5]", False),
        ("June 30, 1941", "30 June 1941", True),
        ("Highway Trust Fund (HTF)", "highway  trust fund", True),
        ("7", "9" * 240, False),
        ("People\u2019s Bank", "people's bank", True),
    ],
)
def test_only_a_direct_answer_counts(answer, prediction, verdict):
    assert is_correct(answer, prediction) is verdict


def test_the_tolerance_is_relative_to_the_answer():
    assert [is_correct("-400", given, 0.05) for given in ("-420", "-380", "-421", "400")] == [True, True, False, False]
    assert not is_correct("0", "0.001", 0.5)


def test_f1_gives_part_credit_and_reads_numbers_by_value():
    assert token_f1("$7,415", "7415.0") == 1
    assert token_f1("[1, 2, 3, 4]", "[2, 1]") == pytest.approx(2 / 3)
    assert token_f1("Norway", "") == token_f1("Norway", "Sweden") == 0
