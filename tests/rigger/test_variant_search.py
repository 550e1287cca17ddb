"""Which variants a task pays for, once their families are judged."""

from collections import Counter

from corridor import name_of, study

from envharness import Designer, Family, Rejection, Weakness, read_episodes, run_study

NEVER_WON = [2, 6, 10, 14]
STEP_IN = Family(
    name="step-in", setup_code="def choose(env_state, admissible, done):\n    return None if done else 'forward'"
)
SHAKY = Family(name="shaky", ready_layers={"mishaps": {"fail": {"from": 0.2, "to": 0.6}}})


class Writes(Designer):
    """Each family, for the tasks with those seeds, and again whenever it is rejected."""

    def __init__(self, *families):
        super().__init__()
        self.families = {family.name: (family, seeds) for family, seeds in families}

    async def find_weaknesses(self, survey):
        return [
            Weakness(name=name, sentence=name, tasks=list(map(name_of, seeds)))
            for name, (_, seeds) in self.families.items()
        ]

    async def write_family(self, survey, weakness):
        return self.families[weakness.name][0]


def rigged(folder, seeds, *families, **rollouts):
    designer = {"name": Writes(*families), "writes": "families"}
    settings = study(tasks={"train": seeds, "test": 0}, designer=designer, rollouts={"audit": 0, **rollouts})
    return run_study(settings, folder, "rig")


def tried(result, seeds):
    return {one.candidate.family for task in result.tasks if task.task.seed in seeds for one in task.attempts}


def test_a_task_tries_only_the_families_that_move_it_the_way_it_needs(tmp_path):
    won, lost = list(range(0, 32, 4)), [*range(2, 32, 4), 3]  # one step is no help where the door is 5 away
    result = rigged(tmp_path, won + lost, (STEP_IN, lost), (SHAKY, won))
    assert [one.makes for one in result.across.attempts] == ["easier", "harder"]
    assert (tried(result, won), tried(result, lost)) == ({"shaky"}, {"step-in"})
    assert [len(one.episodes) for one in result.tasks[-1].attempts] == [3, 3]


def test_a_family_that_works_against_a_task_is_its_last_resort(tmp_path):
    won = list(range(0, 32, 4))
    assert tried(rigged(tmp_path, won + NEVER_WON, (SHAKY, won)), NEVER_WON) == {"shaky"}


def test_one_lost_rollout_does_not_outweigh_the_wins_of_the_tasks_type(tmp_path):
    won, lost, half = list(range(0, 40, 4)), list(range(2, 32, 4)), [1, 5, 9, 13]  # `half` is of the type of `won`
    result = rigged(tmp_path, won + lost + half, (STEP_IN, [*lost, *half]), (SHAKY, won), survey=1)
    unlucky = [task for task in result.tasks if task.task.seed in half and task.needs == "easier"]
    assert unlucky and {task.attempts[0].candidate.family for task in unlucky} == {"shaky"}


def test_a_family_is_judged_between_a_level_that_is_too_easy_and_one_that_is_too_hard(tmp_path):
    code = "def choose(env_state, admissible, done):\n"
    code += "    return 'forward' if len(done) < {3: 2, 4: 1}.get(LEVEL, 0) else 'wait' if not done else None"
    result = rigged(tmp_path, NEVER_WON, (Family(name="ahead", setup_code=code, narrate=True), NEVER_WON))
    assert [(one.family.level, len(one.episodes)) for one in result.across.attempts] == [(4, 36)]


def test_a_family_that_was_rejected_on_its_rollouts_is_not_paid_for_again(tmp_path):
    result = rigged(tmp_path, NEVER_WON, (SHAKY, NEVER_WON))
    first, *again = result.across.attempts
    assert first.episodes and {one.rejection for one in again} == {Rejection.FAILED_CHECK}
    assert all("the same as attempt 1" in one.reason for one in again)
    assert result.across.spend.rollouts == Counter(one.phase for one in read_episodes(tmp_path))["validate"]
