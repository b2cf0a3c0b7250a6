"""kinflow's design built the plain way on CPython and asyncio, as a yardstick.

It has simulated agents, call paths, a hash of each call, and a journal that is flushed but never synced. It has
no checker, profiles, caps or events.

usage: on_cpython.py SCRIPT [JOURNAL_TO_RESUME]
"""

import asyncio
import collections
import contextvars
import hashlib
import inspect
import json
import math
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

place: contextvars.ContextVar[tuple[str, collections.Counter[str]]] = contextvars.ContextVar("place")


def enter(path: str) -> None:
    place.set((path, collections.Counter()))


def step(primitive: str) -> str:
    path, awaited = place.get()
    awaited[primitive] += 1
    return f"{path}{primitive}#{awaited[primitive] - 1}"


async def call(path: str, function: Callable[..., Any], *arguments: Any) -> Any:
    enter(path)
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result


async def parallel(thunks: Iterable[Callable[[], Any]]) -> list[Any]:
    path = step("parallel")
    return await asyncio.gather(*(call(f"{path}[{index}]/", thunk) for index, thunk in enumerate(thunks)))


async def pipeline(items: Iterable[Any], *stages: Callable[..., Any]) -> list[Any]:
    path = step("pipeline")

    async def lane(index: int, item: Any) -> Any:
        value = item
        for number, stage in enumerate(stages):
            value = await call(f"{path}[{index}:{number}]/", stage, *(value, item, index)[: stage.__code__.co_argcount])
        return value

    return await asyncio.gather(*(lane(index, item) for index, item in enumerate(items)))


async def run(script: Path, earlier: str) -> str:
    recorded = dict(map(json.loads, earlier.splitlines()))
    permits = asyncio.Semaphore(6)
    with open("journal.jsonl", "w", buffering=1) as journal:

        async def agent(prompt: str, opts: dict[str, Any] | None = None) -> str:
            identity = json.dumps([prompt, *map((opts or {}).get, ("agentType", "model", "schema"))], sort_keys=True)
            key = f"{step('agent')} {hashlib.sha256(identity.encode()).hexdigest()}"
            answer: str | None = recorded.get(key)
            if answer is None:
                async with permits:
                    await asyncio.sleep(0)
                    answer = f"[simulated] {prompt}"
            journal.write(json.dumps([key, answer]) + "\n")
            return answer

        names: dict[str, Any] = {"agent": agent, "parallel": parallel, "pipeline": pipeline, "phase": str, "log": str}
        names |= {"json": json, "math": math, "re": re, "args": ""}
        names |= {"Counter": collections.Counter, "defaultdict": collections.defaultdict}
        exec(script.read_text(), names)
        return str(await call("", names["main"]))


if __name__ == "__main__":
    print(asyncio.run(run(Path(sys.argv[1]), "".join(Path(journal).read_text() for journal in sys.argv[2:]))))
