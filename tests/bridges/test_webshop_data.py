"""WebShop's own 1,000 products, and the rewards that its original engine gave."""

import json
import os
from pathlib import Path

import pytest
import yaml
from commandline import envharness, exported, status, write_study

from envharness import make
from envharness.bridges.webshop.goals import Goal
from envharness.bridges.webshop.options import Options
from envharness.bridges.webshop.reward import full_marks, grade
from envharness.bridges.webshop.shop import open_shop

DATA = Path(os.environ.get("ENVHARNESS_TEST_DATA", ""), "webshop").absolute()
EXAMPLE = Path(__file__).parents[2] / "examples/webshop.yaml"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not os.environ.get("ENVHARNESS_TEST_DATA"), reason="ENVHARNESS_TEST_DATA is not set"),
]


@pytest.fixture(scope="module", autouse=True)
def shop(tmp_path_factory):
    for name in ("tantivy", "thefuzz", "en_core_web_sm"):
        pytest.importorskip(name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENVHARNESS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield open_shop(Options(data=DATA))


@pytest.fixture(scope="module")
def cases():
    return [json.loads(line) for line in (DATA / "reward_cases.jsonl").read_text().splitlines()]


def example_study(folder, **changes):
    study = yaml.safe_load(EXAMPLE.read_text())
    study["env"]["options"]["data"] = str(DATA)
    return write_study(folder, **{**study, "limits": {"workers": 1}, **changes})


def test_the_reward_is_the_original_engines(shop, cases):
    assert len(cases) == 400
    for case in cases:
        given = case["goal"]
        goal = Goal(
            asin=given["asin"],
            instruction=given["instruction_text"],
            attributes=given["attributes"],
            options=given["goal_options"],
            price_limit=given["price_upper"],
        )
        bought = shop.product(case["bought"]).model_copy(update={"price": case["price"]})  # the engine draws prices
        score = grade(goal, shop.product(goal.asin), bought, case["options"]).score
        assert round(score, 6) == case["reward"], case


def test_goals_and_prices_are_the_original_engines_apart_from_its_unseeded_draws(shop, cases):
    def facts(asin, instruction, attributes, options):
        return json.dumps([asin, instruction.partition(", and price lower")[0], attributes, options])

    goals = [shop.goal("synthetic", number) for number in range(len(shop.listings("synthetic")))]
    assert (len(goals), len(shop.listings("human"))) == (6910, 13)
    ours = {facts(goal.asin, goal.instruction, goal.attributes, goal.options) for goal in goals}
    for case in cases:
        assert facts(*map(case["goal"].get, ("asin", "instruction_text", "attributes", "goal_options"))) in ours
        bought = shop.product(case["bought"])
        tagged = [float(price) for price in bought.price_tag.replace("$", "").split(" to ")]
        assert all(min(tagged) <= price <= max(tagged) for price in (case["price"], bought.price))


def test_gold_wins_all_but_the_listed_goals_which_no_purchase_wins(shop, tmp_path):
    report = json.loads(envharness("check", example_study(tmp_path), "--gold", "--json").stdout)
    assert [report[key] for key in ("ok", "test", "tasks", "gold_passed", "idle_passed")] == [True, 500, 550, 530, 0]
    assert "In 20 of the 500 test goals" in " ".join(report["notes"])
    products = [shop.product(row["asin"]) for row in json.loads((DATA / "items_shuffle_1000.json").read_text())]
    splits = {task.instance_id: task.split for task in make("webshop", data=str(DATA)).list_tasks()}
    assert [splits[task] for task in report["no_gold"]] == ["test"] * 20
    for task in report["no_gold"]:
        goal = shop.goal("synthetic", int(task.partition("-")[0]))
        assert all(full_marks(goal, product) is None for product in products)


def test_linear_is_rigged_by_search_and_trained_by_grpo(tmp_path):
    study = example_study(
        tmp_path,
        tasks={"train": 8, "test": 8},
        rollouts={"audit": 0, "evaluate": 1},
        learner={"grpo": {"steps": 2500}},
        comparison={"arms": [], "gold_control": False, "repeats": 1, "curve": 0},
    )
    envharness("run", study, "--out", tmp_path / "run")
    found = status(tmp_path / "run")
    assert (found["complete"], found["episodes"]["unscored"], found["arms"]["rigged"]["tasks"]) == (True, 0, 8)
    assert any(row["decision"] == "accepted" for row in exported(tmp_path / "run", "candidates"))
    trained = {row["outcome"] for row in exported(tmp_path / "run", "episodes") if row["phase"] == "train"}
    assert trained == {"success", "failure"}
