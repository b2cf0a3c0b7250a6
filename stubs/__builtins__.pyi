# The names that a kinflow script has without an import. Written by `kinflow check --stubs`.
# pyright reads this file from a project's root, or from its `stubPath`.

import json as json
import math as math
import re as re
from collections import Counter as Counter
from collections import defaultdict as defaultdict
from typing import Any, Literal

class WorkflowError(Exception): ...

async def agent(
    prompt: str,
    opts: dict[str, Any] | None = ...,
    *,
    label: object = ...,
    agentType: str | None = ...,
    model: str | None = ...,
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = ...,
    tools: list[str] | tuple[str, ...] | None = ...,
    schema: dict[str, Any] | None = ...,
    thread: str | None = ...,
    isolation: Literal["worktree"] | None = ...,
    worktree: str | None = ...,
    publish: str | None = ...,
    phase: object = ...,
    timeout: float | None = ...,
    retries: int | None = ...,
    check: bool | None = ...,
) -> Any:
    """Options:

    - `label`: The call's name in progress and failures. The default is the start of the prompt or command.
    - `agentType`: A [profile](profiles.md). The default is `general`.
    - `model`: `PROVIDER:NAME`, or an alias or a bare name that stays with the run's [provider](models.md).
    - `effort`: How much the model reasons. It goes before the profile's, and that before `--effort`.
    - `tools`: Replaces the profile's [tools](tools.md). `[]` is a bare model call.
    - `schema`: A JSON Schema that the result must meet.
    - `thread`: A name. Calls that give the same one take turns in one conversation.
    - `isolation`: The agent edits its own [worktree](worktrees.md). It cannot be combined with `publish`.
    - `worktree`: A name. Calls that give the same one take turns in one worktree.
    - `publish`: Publishes the result under this name, and returns `{"ref": path, "summary": text}` in its place.
    - `phase`: The phase to list the call under.
    - `timeout`: Seconds for each attempt, less the time spent waiting for a person. Past it, the attempt fails.
    - `retries`: Further attempts after a failure. A failure that a retry mends is not reported, and the call counts once against `--max-agents`.
    - `check`: `True`: a failure raises `WorkflowError`.
    """

async def shell(
    command: str | list[str] | tuple[str, ...],
    opts: dict[str, Any] | None = ...,
    *,
    label: object = ...,
    worktree: str | None = ...,
    phase: object = ...,
    timeout: float | None = ...,
    once: bool | None = ...,
) -> dict[Literal["code", "output"], Any]:
    """Options:

    - `label`: The call's name in progress and failures. The default is the start of the prompt or command.
    - `worktree`: A name. Calls that give the same one take turns in one worktree.
    - `phase`: The phase to list the call under.
    - `timeout`: Seconds for each attempt, less the time spent waiting for a person. Past it, the attempt fails.
    - `once`: `True`: once the command has finished, no resume runs it again.
    """

async def ask(question: str, choices: Any = ...) -> str: ...

async def workflow(name: str, /, args: str = ..., **parameters: Any) -> Any: ...

async def parallel(thunks: Any) -> list[Any]: ...

async def pipeline(items: Any, *stages: Any) -> list[Any]: ...

def publish(name: str, data: Any) -> str: ...

def ref(name: str) -> str: ...

def phase(title: Any) -> None: ...

def fail(reason: Any) -> None: ...

def log(*values: Any, sep: str = ...) -> None: ...

args: str

MAX_AGENTS: int
