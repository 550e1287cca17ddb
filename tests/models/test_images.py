"""Images on their way from an environment, through rules, to a model and into the run folder."""

import base64
import json
import re

import gallery
import pytest
from corridor import study
from gallery import Gallery, picture
from standins.calling import ask
from standins.chat import ChatServer, tool_call
from standins.server import LoopbackServer, in_turn
from standins.vendors import claude_reply, gemini_reply

from envharness import Action, Rules, RulesError, run_study
from envharness.models.protocol import Message
from envharness.store.browsing import RunBrowser

PICTURE = picture(1, 2)


def walk(folder, **policy):
    """Three times to a door 2 steps away. Gives the requests that the model got."""
    with ChatServer(lambda _: tool_call("do", text="forward")) as server:
        settings = study(
            env=f"{gallery.__file__}:Gallery",
            policy={"model": "openai/any", "base_url": server.base_url, **policy},
            tasks={"test": ["hall40x"]},
            rollouts={"evaluate": 3},
        )
        run_study(settings, folder, "eval")
    return server.requests


def images_in(request):
    return [base64.b64decode(text) for text in re.findall(r"data:image/png;base64,([^\"]+)", json.dumps(request))]


def test_a_model_sees_each_image_and_the_run_stores_it_once(tmp_path):
    requests = walk(tmp_path)
    assert images_in(max(requests, key=lambda one: len(one["messages"]))) == [picture(0, 2).data, PICTURE.data]
    with RunBrowser(tmp_path) as store:
        shown = [[*one.start_images, *(name for step in one.steps for name in step.images)] for one in store.episodes()]
        assert shown == [[picture(at, 2).id for at in range(3)]] * 3
        assert store.image_count() == 3
        assert store.image(PICTURE.id) == PICTURE


def test_a_model_that_reads_only_text_gets_none(tmp_path):
    requests = walk(tmp_path, images=False)
    assert len(requests) == 6
    assert not any(map(images_in, requests))


def test_claude_gets_an_image_block():
    with LoopbackServer(in_turn(claude_reply({"type": "text", "text": "Hi"}))) as server:
        ask(Message("user", "Look.", images=(PICTURE,)), model="anthropic/claude-haiku-4-5", base_url=server.origin)
    source = server.calls[0].body["messages"][0]["content"][1]["source"]
    assert (source["media_type"], base64.b64decode(source["data"])) == ("image/png", PICTURE.data)


def test_gemini_gets_inline_data():
    with LoopbackServer(in_turn(gemini_reply({"text": "Hi"}))) as server:
        ask(Message("user", "Look.", images=(PICTURE,)), model="gemini/gemini-3-flash-preview", base_url=server.origin)
    inline = server.calls[0].body["contents"][0]["parts"][1]["inlineData"]
    assert base64.urlsafe_b64decode(inline["data"]) == PICTURE.data


def after_a_step(body):
    source = f"class _Rules(Rules):\n    def filter_observation(self, obs, env_state):\n        {body}\n"
    env = Rules.from_source(source, Gallery())
    env.reset(seed=0)
    return env.step(Action("do", {"text": "forward"})).observation


def test_a_generated_rule_keeps_images_unless_it_withholds_them():
    assert after_a_step("return Observation('Fog.')").images == [PICTURE]
    assert after_a_step("return Observation(obs.text, obs.data, [])").images == []


def test_a_generated_rule_cannot_make_an_image():
    with pytest.raises(RulesError, match="may only lose entries"):
        after_a_step("return Observation(obs.text, obs.data, ['made up'])")
