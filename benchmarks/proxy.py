"""An agent's rate of model calls through the recording proxy, against its rate when it calls the server directly.

    python benchmarks/proxy.py [EPISODES]

The model takes 200 ms, 64 episodes run at once, and each makes 10 model calls and 10 tool calls. The agent is the same
`solve` in the same engine, and only the address that it calls differs. The server times its first and last request.
"""

import contextlib
import http.client
import json
import statistics
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from engine_measure import print_table, scratch, serving
from openai import OpenAI

from envharness import Study, run_status, run_study

STEPS, IN_FLIGHT, ROUNDS = 10, 64, 5
SHARED = OpenAI(base_url="http://127.0.0.1", api_key="none")  # building one reads the certificates, which takes 20 ms


@contextlib.contextmanager
def http_client(url, key):
    address, headers = urlsplit(url), {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

    def complete(**body):
        connection.request("POST", f"{address.path}/chat/completions", json.dumps(body).encode(), headers)
        return json.load(connection.getresponse())["choices"][0]["message"]

    with contextlib.closing(http.client.HTTPConnection(address.netloc)) as connection:
        yield complete


@contextlib.contextmanager
def openai_client(url, key):
    completions = SHARED.with_options(base_url=url, api_key=key).chat.completions
    yield lambda **body: completions.create(**body).choices[0].message.to_dict()


def solve(task):
    client, direct_url = globals()[task.options["client"]], task.options["direct_url"]
    described = [{"name": one.name, "description": one.description, "parameters": one.parameters} for one in task.tools]
    tools = [{"type": "function", "function": one} for one in described]
    messages = [{"role": "user", "content": task.prompt}]
    with client(direct_url or task.base_url, task.api_key) as complete:
        for _ in range(STEPS):
            reply = complete(model=task.model, messages=messages, tools=tools)
            result = task.call("add", {"amount": 0})  # which never ends the episode early
            messages += [reply, {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": result}]


def rate(folder, server, client, isolate, episodes, direct):
    options, out = {"client": client.__name__, "direct_url": server.url if direct else ""}, tempfile.mkdtemp(dir=folder)
    agent = {"agent": f"{Path(__file__).resolve()}:solve", "options": options, "isolate": isolate}
    study = {
        "env": f"{Path(__file__).resolve().with_name('engine_bridge.py')}:Counter",
        "tasks": {"train": 0, "test": episodes},
        "policy": {**agent, "model": "openai/adder", "base_url": server.url, "max_steps": STEPS},
        "rollouts": {"evaluate": 1},
        "limits": {"concurrency": IN_FLIGHT},
    }
    run_study(Study.model_validate(study), out, "eval")
    seen, status = server.seen(), run_status(out)
    assert seen["requests"] == episodes * STEPS and status["calls"] == (0 if direct else seen["requests"])
    return seen["requests"] / (seen["last"] - seen["first"])


def row(folder, server, client, isolate, episodes):
    setup = folder, server, client, isolate
    rate(*setup, 2, direct=False)  # imports what is loaded late
    pairs = [[rate(*setup, episodes, direct) for direct in (True, False)] for _ in range(ROUNDS)]
    ratios = sorted(proxied / direct for direct, proxied in pairs)
    rates = (f"{statistics.median(column):.0f}" for column in zip(*pairs, strict=True))
    name = client.__name__ + ", isolate: false" * (isolate is False)
    return [name, *rates, f"{statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"]


def main(episodes="256"):
    with scratch() as folder, serving(0.2) as server:
        ways = (http_client, None), (openai_client, None), (openai_client, False)
        rows = (row(folder, server, *way, int(episodes)) for way in ways)
        print_table(["Client", "Calls a second, direct", "Through the proxy", f"Ratio, median of {ROUNDS}"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
