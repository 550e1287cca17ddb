"""Have an MCP agent diagnosed. This one acts at random, and envharness sees only its tool calls.

pip install ".[mcp]"
python examples/mcp/agent.py runs/agent
envharness export runs/agent diagnoses
"""

import asyncio
import random
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters


async def main(out="runs/agent"):
    study = str(Path(__file__).with_name("study.yaml"))
    command = ["-m", "envharness", "serve", study, "--mcp", "--for", "diagnose", "--out", out]
    async with Client(StdioServerParameters(command=sys.executable, args=command)) as client:
        while True:
            result = await client.call_tool("start_episode")
            if result.is_error:
                sys.exit(result.content[0].text)
            if result.structured_content["episode_id"] is None:
                return
            while not (seen := result.structured_content)["done"]:
                result = await client.call_tool("do", {"text": random.choice(seen["admissible"])})
            print(seen["outcome"])


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
