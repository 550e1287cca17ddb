"""The engine benchmarks' Chat Completions server: `python engine_server.py DELAY` prints its port and serves."""

import asyncio
import json
import sys
import time
from typing import Any

from aiohttp import web

CALL = {"id": "call_0", "type": "function", "function": {"name": "add", "arguments": '{"amount": 1}'}}
MESSAGE = {"role": "assistant", "content": None, "tool_calls": [CALL]}
REPLY = json.dumps(
    {
        "id": "chatcmpl-0",
        "object": "chat.completion",
        "created": 0,
        "model": "adder",
        "choices": [{"index": 0, "message": MESSAGE, "finish_reason": "tool_calls"}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
    }
).encode()


async def serve(delay: float) -> None:
    seen: dict[str, Any] = {}

    async def complete(request: web.Request) -> web.Response:
        seen.setdefault("first", time.monotonic())
        body = await request.read()
        if len(seen.setdefault("bodies", [])) < 3:
            seen["bodies"].append(json.loads(body))
        await asyncio.sleep(delay)
        seen.update(last=time.monotonic(), requests=seen.get("requests", 0) + 1)
        return web.Response(body=REPLY, content_type="application/json")

    async def report(request: web.Request) -> web.Response:
        response = web.json_response(seen)
        seen.clear()
        return response

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/v1/seen", report)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.to_thread(sys.stdin.read)  # until the benchmark ends, however it does


if __name__ == "__main__":
    asyncio.run(serve(float(sys.argv[1])))
