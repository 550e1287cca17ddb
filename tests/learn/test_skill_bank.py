import json

import numpy as np
import pytest
import skills_ref

from envharness import InputError, Skill, SkillBank
from envharness.learn.retrieval import most_relevant

AWKWARD_TITLES = [
    "Look first",
    "look FIRST!",
    "../../up",
    "Café: a --- b",
    "検索",
    "x" * 300,
    "- [a]: {b} # c",
    "123",
    "no",
]


def skill(title, **fields):
    return Skill(**{"title": title, "when": 'When "it": fits --- or\nnot. ' * 60, "do": "Do it.", **fields})


def test_a_bank_saves_loads_and_merges(tmp_path):
    SkillBank(skills=[skill("A", episodes=["1"]), skill("B")]).save(tmp_path / "bank.json")
    merged = SkillBank.load(tmp_path / "bank.json").merge(SkillBank(skills=[skill("a", episodes=["2"]), skill("C")]))
    assert [(one.title, one.episodes) for one in merged.skills] == [("A", ["1", "2"]), ("B", []), ("C", [])]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("skills", "not a skill bank"),
        (json.dumps({"format_version": 2, "skills": []}), "format_version 2"),
        (json.dumps({"format_version": 1, "skills": [{"title": "A"}]}), "skills.0.when"),
    ],
)
def test_a_bad_bank_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "bank.json").write_text(content)
    with pytest.raises(InputError, match=cause):
        SkillBank.load(tmp_path / "bank.json")


def test_folders_pass_the_agent_skills_validator(tmp_path):
    bank = SkillBank(skills=[skill(title) for title in AWKWARD_TITLES])
    folders = bank.export_folders(tmp_path / "skills")
    assert sorted(folders) == sorted((tmp_path / "skills").iterdir())
    assert [skills_ref.validate(folder) for folder in folders] == [[]] * len(AWKWARD_TITLES)
    assert bank.export_folders(tmp_path / "skills") == folders


def test_an_export_never_overwrites_another_skill(tmp_path):
    (first,) = SkillBank(skills=[skill("Look", do="One way.")]).export_folders(tmp_path)
    (second,) = SkillBank(skills=[skill("Look", do="Another.")]).export_folders(tmp_path)
    assert "One way." in (first / "SKILL.md").read_text()
    assert "Another." in (second / "SKILL.md").read_text()


def test_retrieval_passes_over_a_twin_for_a_skill_that_adds_something():
    vectors = np.array([[0.8, 0.6, 0], [0.8, 0.6, 0], [0.75, 0, 0.66], [0, 1, 0]])
    query = np.array([1.0, 0, 0])
    assert most_relevant(query, vectors, 2, diversity=0) == [0, 1]
    assert most_relevant(query, vectors, 2, diversity=0.3) == [0, 2]
    assert sorted(most_relevant(query, vectors, 9, diversity=0.3)) == [0, 1, 2, 3]
