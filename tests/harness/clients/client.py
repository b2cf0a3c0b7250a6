"""Drives `kinflow mcp` with the official Python client: client.py auto|legacy COMMAND..."""

import asyncio
import contextlib
import json
import os
import sys
from typing import Any

from mcp import Client, StdioServerParameters, types

SCRIPT = "async def main():\n    phase('look')\n    return await agent(args)\n"


async def main(mode: str, command: list[str]) -> dict[str, Any]:
    questions: list[str] = []
    progress: list[str] = []
    actions = ["decline", "accept", "accept"]
    is_running = asyncio.Event()

    async def answer(_: Any, request: Any) -> types.ElicitResult:
        questions.append(request.message)
        action = actions.pop(0)
        return types.ElicitResult(action=action, content={"approve": True} if action == "accept" else None)

    async def note(_: float, __: float | None, message: str | None) -> None:
        progress.append(message or "")
        if "1 running" in progress[-1]:
            is_running.set()

    server = StdioServerParameters(command=command[0], args=command[1:], env=dict(os.environ))
    async with Client(server, mode=mode, elicitation_callback=answer) as client:

        async def call(tool: str, **arguments: str) -> str:
            return str((await client.call_tool(tool, arguments, progress_callback=note)).content[0].text)

        report = {
            "version": client.protocol_version,
            "tools": [tool.name for tool in (await client.list_tools()).tools],
            "prompt": (await client.get_prompt("critique", {"args": "src"})).messages[0].content.text,
            "declined": await call("workflow", script=SCRIPT, args="one"),
            "accepted": await call("workflow", script=SCRIPT, args="two"),
            "task": await call("task", prompt="three", subagent_type="general"),
        }
        is_running.clear()
        held = asyncio.create_task(call("workflow", script=SCRIPT, args="hold"))
        await is_running.wait()
        held.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await held
        report["cancelled"] = await call("workflow_wait", run_id="last")
    return report | {"questions": questions, "progress": progress}


print(json.dumps(asyncio.run(asyncio.wait_for(main(sys.argv[1], sys.argv[2:]), 60))))
