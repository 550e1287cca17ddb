"""verl's own config, data loader and rollout worker. The inference server and the queue's storage are stand-ins."""

import asyncio
import itertools
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from commandline import write_study
from standins.studies import corridor
from standins.transformers_server import MODEL

from envharness import load_study, run_study

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
GROUP = 4


@pytest.fixture(autouse=True)
def libraries(monkeypatch):
    pytest.importorskip("verl")
    monkeypatch.chdir(ROOT)


def composed(name, *overrides):
    from hydra import compose, initialize_config_dir

    with initialize_config_dir(str(ROOT / "examples" / "verl"), version_base=None):
        return compose(name, list(overrides))


@pytest.mark.parametrize("name", ["alfworld", "webshop"])
def test_the_example_configs_pass_verls_validation(name):
    from verl.trainer.ppo.utils import need_critic, need_reference_policy
    from verl.utils.config import validate_config

    config = composed(name)
    validate_config(config, need_reference_policy(config), need_critic(config))
    assert load_study(config.data.envharness.study).env.name == name


class Server:
    """Of each four episodes, two walk on, one walks back and one meets an outage."""

    def __init__(self, tokenizer):
        self.tokenizer, self.ways, self.sampled = tokenizer, {}, {}
        self.next_way = itertools.cycle(["on", "on", "back", None])

    async def generate(self, request_id, *, prompt_ids, sampling_params):
        from verl.workers.rollout.replica import TokenOutput

        if request_id not in self.ways:
            self.ways[request_id] = next(self.next_way)
        if (way := self.ways[request_id]) is None:
            raise ConnectionError("The replica died.")
        # Letter by letter, as no tokenizer would.
        ids = [token for part in ("<action>", *way, "</action>", "<|im_end|>") for token in self.tokenizer.encode(part)]
        self.sampled.setdefault(tuple(prompt_ids), []).append(ids)
        versions = {"min_global_steps": 1, "max_global_steps": 1}
        return TokenOutput(token_ids=ids, log_probs=[-0.5] * len(ids), stop_reason="completed", extra_fields=versions)


def test_the_loop_plays_a_group_under_verls_worker(tmp_path, monkeypatch):
    from huggingface_hub import snapshot_download
    from verl.trainer.ppo.utils import create_rl_dataset
    from verl.trainer.ppo.v1 import agent_loop_tq
    from verl.utils.dataset.rl_dataset import collate_fn
    from verl.utils.tensordict_utils import assign_non_tensor_data, get_tensordict

    from envharness.adapters import verl

    sections = {"tasks": {"train": 1, "test": 1}, "policy": {"warm_start": 0, "max_steps": 4}, "designer": "search"}
    study = write_study(tmp_path, **corridor(tmp_path, **sections, learner={"grpo": {"original_share": 1}}))
    run_study(load_study(study), tmp_path / "rigged", "rig")
    monkeypatch.setattr(sys, "argv", ["export.py", str(study), str(tmp_path / "rigged"), str(tmp_path / "out"), "2"])
    runpy.run_path("examples/verl/export.py")
    config = composed(
        "alfworld",
        f"data.envharness={{study: '{study}', run: '{tmp_path}/rigged', out: '{tmp_path}/out'}}",
        f"+data.cache_dir={tmp_path}/cache",
        f"actor_rollout_ref.model.path={snapshot_download(MODEL, allow_patterns=['*.json', '*.txt'])}",
        f"actor_rollout_ref.rollout.n={GROUP}",
    )
    rows, statuses = [], []

    async def put(tag, **_):
        statuses.append(tag["status"])

    async def put_batch(fields, **_):
        rows.append(fields[0])

    queue = SimpleNamespace(init=lambda: None, async_kv_put=put, async_kv_batch_put=put_batch)
    monkeypatch.setattr(agent_loop_tq, "tq", queue)
    worker = agent_loop_tq.AgentLoopWorkerTQ.__ray_actor_class__(config, None)
    worker.llm_client = server = Server(worker.tokenizer)
    dataset = create_rl_dataset(config.data.train_files, config.data, worker.tokenizer, None)
    batch = get_tensordict(collate_fn([{**dataset[0], "uid": "first"}]))
    assign_non_tensor_data(batch, "global_steps", 1)
    before = dataset.state_dict()

    async def roll_out():
        await worker.generate_sequences(batch)
        await asyncio.gather(*worker.background_tasks)
        await verl._opening.popitem()[1][0].aclose()

    asyncio.run(roll_out())
    assert statuses == ["running", "finished"]
    assert len(rows) == GROUP - 1  # the one that met the outage is no loss, but is left out
    assert len({tuple(row["prompts"].tolist()) for row in rows}) == 1
    assert {float(row["rm_scores"].sum()) for row in rows} == {0.0, 1.0}
    for row in rows:
        context, mask = row["prompts"].tolist(), row["response_mask"].tolist()
        assert row["rollout_log_probs"].tolist() == [-0.5 * written for written in mask]
        assert 0 in mask
        for written, run in itertools.groupby(zip(mask, row["responses"].tolist(), strict=True), lambda pair: pair[0]):
            ids = [token for _, token in run]
            assert not written or ids in server.sampled[tuple(context)]
            context += ids
    assert dataset.state_dict()["paces"] != before["paces"]
