"""Run where the openenv package is: `python openenv_clients.py URL TOKEN FOLDER`."""

import asyncio
import runpy
import sys
from pathlib import Path

from openenv.core import GenericEnvClient
from openenv.core.env_server import types

URL, TOKEN, OPEN = sys.argv[1], sys.argv[2], Path(sys.argv[3])
COUNT = 32


def client(**settings):
    return GenericEnvClient(base_url=URL, headers={"Authorization": f"Bearer {TOKEN}"}, **settings)


async def until_open(count):
    async with asyncio.timeout(60):
        while len(list(OPEN.iterdir())) != count:
            await asyncio.sleep(0.02)


async def walk(number, together):
    """Each has its own hall and its own pattern of moves, and all take each step at the same time."""
    async with client() as env:
        result, at = await env.reset(environment=f"hall{number}x", episode_id=f"mine{number}"), 0
        await together.wait()
        assert len(list(OPEN.iterdir())) == COUNT
        for step in range(10):
            await together.wait()
            if not result.done:
                moves = number >> step % 5 & 1
                result, at = await env.step({"text": "forward" if moves else "wait"}), at + moves
                assert result.observation["text"] == f"Reach the door of hall{number}x. You are at {at}."
        types.StepResponse(observation=result.observation, reward=result.reward, done=result.done)
        assert result.done and result.observation["success"] == (at == 2 + number % 4)
        assert types.State(**await env.state()).episode_id == f"mine{number}"
        return result.observation["success"]


async def main():
    together = asyncio.Barrier(COUNT)
    print("won", sum(await asyncio.gather(*(walk(number, together) for number in range(COUNT)))))
    await until_open(0)

    dropped = client()
    await dropped.reset()
    await until_open(1)
    dropped._ws.transport.abort()
    await until_open(0)

    async with client(websocket_ping_interval_s=0.05, websocket_ping_timeout_s=0.8) as env:
        await env.reset()
        await env.step({"text": "linger"})  # longer than a ping may go unanswered

    example = runpy.run_path(Path(__file__).parents[2] / "examples/openenv/client.py")
    await example["main"](URL.replace("//", f"//:{TOKEN}@"))


asyncio.run(main())
