"""Playing WebShop in a small model-written shop. test_webshop_data.py has the real data."""

import importlib.util
import itertools
import json
import random
import re
import subprocess
import sys

import pytest

from envharness import Action, InputError, Setup, build_stack, check_env, dump_stack, make
from envharness.bridges.webshop import WebShopEnv

PACKAGES = ("tantivy", "thefuzz", "spacy", "en_core_web_sm")
PRODUCTS, MINED, WRITTEN = "items_shuffle_1000.json", "items_ins_v2_1000.json", "items_human_ins.json"
COLOURS, PILES, SIZES = ["red", "blue", "black2070"], range(100, 120), range(200, 226)
BOOTS = "i need waterproof boots in green, size 9"


def product(asin, name, pricing, options=None, **more):
    return {
        "asin": asin,
        "name": name,
        "full_description": f"All about {name}.",
        "small_description": ["Well made"],
        "pricing": pricing,
        "customization_options": {
            key: [{"value": str(one)} for one in values] for key, values in (options or {}).items()
        },
        "category": "garden",
        "query": name.split()[-1],
        "product_category": "Shop",
        **more,
    }


def write_shop(folder):
    boots = {"Color": ["Green", "Navy/White"], "Size": ["9", "10"]}
    products = [
        product("B0BOOTS", "Trail Hiking Boots", "$35.00 - $39.00", boots, category="fashion"),
        product("B0DEARBOOT", "Luxury Hiking Boots", "$1,200.50", boots),
        product("B0RUG", "Soft Wool Rug", "$25.00", {"Size": SIZES, "Color": COLOURS, "Pile": PILES}),
        product("B0RUG", "A repeated id", "$1"),
        product("nan", "Not for sale", "$1"),
        *(product(f"B0MUG{n:02}", "Coffee Mug", "", average_rating=float("nan")) for n in range(60)),
    ]
    mined = {
        "B0BOOTS": {"attributes": ["waterproof"]},
        "B0RUG": {"attributes": ["soft"], "instruction": "Find me soft rugs", "instruction_attributes": ["soft"]},
    }
    wishes = {"instruction": f"{BOOTS}.", "instruction_options": ["green", "9"]}
    written = {"B0BOOTS": [{**wishes, "instruction_attributes": found} for found in ([], ["waterproof"])]}
    for name, content in ((PRODUCTS, products), (MINED, mined), (WRITTEN, written)):
        (folder / name).write_text(json.dumps(content))
    return folder


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("ENVHARNESS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def installed():
    for name in PACKAGES:
        pytest.importorskip(name)


@pytest.fixture(scope="module")
def shared_shop(tmp_path_factory):
    return write_shop(tmp_path_factory.mktemp("webshop"))


@pytest.fixture
def data(installed, shared_shop):
    return str(shared_shop)


def shopping_for_boots(data, **options):
    env = make("webshop", data=str(data), goals="human", task_id=0, **options)
    env.reset()
    return env


def do(env, *commands):
    return [env.step(Action("do", {"text": command})) for command in commands][-1]


def page(env, *commands):
    """What follows the instruction."""
    return do(env, *commands).observation.text.split(" [SEP] ")[2:]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs the option `data`"),
        ({"data": "nowhere"}, "does not exist"),
        ({"data": "."}, "holds neither items_shuffle.json"),
        ({"data": "half"}, "lacks items_ins_v2.json and items_human_ins.json"),
        ({"data": "half/notes.txt"}, "Name its folder"),
        ({"data": "half", "goals": "mine"}, "goals: Input should be 'human' or 'synthetic'"),
    ],
)
def test_bad_options_name_the_cause(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "half").mkdir()
    for name in ("items_shuffle.json", "notes.txt"):
        (tmp_path / "half" / name).write_text("[]")
    with pytest.raises(InputError, match=message):
        WebShopEnv().preflight(options)


@pytest.mark.parametrize(
    ("missing", "remedy"),
    [("tantivy", 'pip install ".[webshop]"'), ("en_core_web_sm", "conda-forge spacy-model-en_core_web_sm")],
)
def test_a_missing_package_comes_with_its_remedy(tmp_path, monkeypatch, missing, remedy):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name != missing)
    with pytest.raises(InputError, match=re.escape(remedy)):
        WebShopEnv().preflight({"data": str(write_shop(tmp_path))})


@pytest.mark.slow
def test_the_pages_lead_from_a_search_to_a_purchase(data):
    env = shopping_for_boots(data)
    assert re.fullmatch(rf"{BOOTS}, and price lower than [567]0\.00 dollars", env.observe().data["goal"])
    assert env.admissible_actions() == ["search[waterproof boots in green, size 9]"]
    assert page(env, "search[trail boot]") == [
        *("Back to Search", "Page 1 (Total results: 2)"),
        *("B0BOOTS", "Trail Hiking Boots", "$35.0 to $39.0", "B0DEARBOOT", "Luxury Hiking Boots", "$1200.5"),
    ]
    assert env.admissible_actions() == ["click[back to search]", "click[b0boots]", "click[b0dearboot]"]
    assert page(env, "click[B0BOOTS]") == [
        *("Back to Search", "< Prev", "color", "green", "navy | white", "size", "9", "10", "Trail Hiking Boots"),
        *("Price: $35.0 to $39.0", "Rating: N.A.", "Description", "Features", "Reviews", "Buy Now"),
    ]
    do(env, "click[navy | white]", " Click [ Green ] ", "click[9]")
    assert page(env, "click[description]")[-1] == "All about Trail Hiking Boots."
    assert page(env, "click[< prev]", "click[features]")[-1] == "Well made"
    do(env, "click[< prev]")
    assert env.observe().text.endswith("Selected: color: green, size: 9")
    assert not env.evaluate().success
    bought = do(env, "click[buy now]")
    assert (bought.reward, bought.terminated, env.evaluate().success, env.admissible_actions()) == (1, True, True, [])
    again = do(env, "click[buy now]")
    assert (again.reward, again.info["invalid"], env.evaluate().success) == (0, True, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("clicks", "score", "metrics"),
    [
        (["b0boots", "green"], 3 / 4, (1, 1, 0.5, 1)),
        (["b0boots", "green", "9", "< prev", "b0boots"], 2 / 4, (1, 1, 0, 1)),
        (["b0dearboot", "green", "9"], 2 / 4, (1, 0, 1, 0)),
        (["b0rug"], 0, (0, 0, 0, 1)),
    ],
)
def test_a_partly_right_purchase_scores_but_does_not_succeed(data, clicks, score, metrics):
    env = shopping_for_boots(data)
    reward = do(env, "search[boots rug]", *(f"click[{button}]" for button in (*clicks, "buy now"))).reward
    result = env.evaluate()
    assert (result.success, result.score, reward) == (False, score, score)
    assert result.metrics == dict(zip(("type", "attributes", "options", "price"), metrics, strict=True))


@pytest.mark.slow
def test_fifty_results_come_ten_a_page_and_each_has_its_own_button(data):
    env = shopping_for_boots(data, click_names=True)
    do(env, "search[mugs]")
    assert env.admissible_actions()[1:4] == ["click[next >]", "click[item - coffee mug]", "click[b0mug01]"]
    assert page(env, *["click[next >]"] * 4)[1:4] == ["Page 5 (Total results: 50)", "< Prev", "B0MUG40"]
    assert do(env, "click[next >]").info["invalid"]
    assert page(env, "click[item - coffee mug]", "click[< prev]", "click[< prev]")[1].startswith("Page 4")
    assert env.get_env_state().viewed == ["B0MUG40"]


@pytest.mark.slow
def test_keywords_are_only_words(data):
    env = shopping_for_boots(data)
    for keywords, count in {'text:"boots AND -hiking (*': 2, "the": 0, "'; --": 0, "repeated sale": 0}.items():
        assert page(env, f"search[{keywords}]")[1] == f"Page 1 (Total results: {count})"


@pytest.mark.slow
def test_a_refused_command_says_why_and_changes_nothing(data):
    env = shopping_for_boots(data)
    before = do(env, "search[boots]").observation.text
    for action, reason in [
        (Action("do", {"text": "click[buy now]"}), "no button 'buy now'"),
        (Action("do", {"text": "click[b0rug]"}), "no button 'b0rug'"),
        (Action("do", {"text": "click[\ud83d]"}), ""),
        (Action("do", {"text": "search[ ]"}), "search[KEYWORDS]"),
        (Action("do", {"text": "buy"}), "search[KEYWORDS]"),
        (Action("do", {"text": f"search[{'a ' * 100_000}]"}), "at most 4000 characters"),
        (Action("do", {}), "Bad arguments"),
        (Action("search", {"text": "boots"}), "no tool 'search'"),
    ]:
        response = env.step(action)
        said, shown = response.observation.text.split("\n")
        assert (reason in said, shown, response.info["invalid"], response.terminated) == (True, before, True, False)
        json.dumps(env.save_state(), ensure_ascii=False).encode()


@pytest.mark.slow
def test_goals_are_numbered_and_split_as_webshop_does_it(data):
    published = [
        "color: {}, and pile: {}, and size: {}".format(*one) for one in itertools.product(COLOURS, PILES, SIZES)
    ]
    random.Random(233).shuffle(published)
    winnable = [wishes for wishes in published[1500:] if "black2070" not in wishes]
    assert 0 < len(winnable) < len(published[1500:])
    for held_out, expected in (("test", published[:500]), ("eval", published[500:1500])):
        tasks = make("webshop", data=data, held_out=held_out).list_tasks()
        for split, wishes in (("train", winnable), (held_out, expected)):
            assert [re.search(r"color.*size: \d+", task.brief)[0] for task in tasks if task.split == split] == wishes


@pytest.mark.slow
def test_a_seed_starts_its_listed_goal_and_no_other_seed_reaches_a_held_out_one(data):
    env = make("webshop", data=data)
    for task in env.list_tasks()[::20]:
        assert env.reset(seed=task.task_idx).info["task_id"] == task.instance_id
        assert (env.gold_solution() is None) == ("black2070" in task.brief)
    assert {env.reset(seed=seed).info["split"] for seed in (None, -1, 499, 2**31 - 1)} == {"train"}
    with pytest.raises(InputError, match="1 human goals, and none for training"):
        make("webshop", data=data, goals="human").reset()
    for unknown in ("1560", "3-abcdef", "B0RUG"):
        with pytest.raises(InputError, match=f"no task '{unknown}'"):
            make("webshop", data=data, task_id=unknown).reset()


@pytest.mark.slow
def test_it_keeps_the_contract_and_a_checkpoint_resumes_a_visit(data):
    assert check_env("webshop", {"data": data}, seeds=[0, 1]) == []
    env = Setup(shopping_for_boots(data), ["search[boots]", "click[b0boots]", "click[9]"])
    assert env.reset().observation.text.endswith("Selected: size: 9")
    assert env.get_env_state().step_count == 0
    copy = build_stack(json.loads(json.dumps(dump_stack(env))))
    assert do(copy, "click[green]", "click[buy now]").reward == 1


@pytest.mark.slow
def test_rules_are_not_shown_the_answer_and_a_wrong_saved_state_is_refused(data):
    env = WebShopEnv()
    env.reset(options={"data": data, "goals": "human", "task_id": 0})
    assert not re.search("B0BOOTS|Trail", repr([env.get_env_state(), env.admissible_actions()]), re.IGNORECASE)
    saved = env.save_state()
    for change, message in (({"page": "done"}, "needs an item"), ({"instruction": "hats"}, "another goal")):
        with pytest.raises(InputError, match=message):
            WebShopEnv.from_state({**saved, "state": {**saved["state"], **change}})


@pytest.mark.slow
def test_the_index_is_built_once_for_all_processes_and_again_when_the_data_changes(installed, tmp_path, cache):
    folder = write_shop(tmp_path)
    shopping_for_boots(folder)
    (database,) = cache.rglob("*.sqlite")
    built_at = database.stat().st_mtime_ns
    code = "import envharness, sys; envharness.make('webshop', data=sys.argv[1]).reset()"
    subprocess.run([sys.executable, "-c", code, folder], check=True)
    assert [path.stat().st_mtime_ns for path in cache.rglob("*.sqlite")] == [built_at]
    resaved = json.dumps(json.loads((folder / PRODUCTS).read_text().replace("Trail", "Alpine")), indent="\t")
    (folder / PRODUCTS).write_text(resaved, encoding="utf-8-sig", newline="\r\n")
    assert "Alpine Hiking Boots" in page(shopping_for_boots(folder), "search[alpine]")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (PRODUCTS, lambda text: text[:-300], "cut short"),
        (PRODUCTS, lambda text: text[:-1], "cut short"),
        (PRODUCTS, lambda text: "<html>Quota exceeded</html>", "no JSON list"),
        (PRODUCTS, lambda text: text.replace('"name"', '"title"'), "Product 1 of .* lacks 'name'"),
        (MINED, lambda text: "[]", MINED),
        (WRITTEN, lambda text: "", WRITTEN),
    ],
)
def test_a_damaged_download_is_named_and_leaves_no_index(installed, tmp_path, cache, name, damage, message):
    path = write_shop(tmp_path) / name
    path.write_text(damage(path.read_text()))
    with pytest.raises(InputError, match=message):
        shopping_for_boots(tmp_path)
    assert not list(cache.rglob("*.sqlite"))
