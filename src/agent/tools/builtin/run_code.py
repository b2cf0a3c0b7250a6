"""The process behind the `run_code` tool.

Standard input is a socket. Each line on it is code, as a JSON string, and is answered with one byte once
the code has run and its output is written.
"""

import sys

# A file in the workspace must not stand in for one of the modules below.
WORKSPACE = sys.path.pop(0) if sys.path[:1] == [""] else None

import ast  # noqa: E402
import json  # noqa: E402
import linecache  # noqa: E402
import os  # noqa: E402
import traceback  # noqa: E402
import types  # noqa: E402


def run(code: str, name: str, variables: "dict[str, object]") -> None:
    linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
    tree = ast.parse(code, name)
    last = tree.body[-1] if tree.body else None
    if isinstance(last, ast.Expr):
        tree.body.pop()
    exec(compile(tree, name, "exec"), variables)
    if isinstance(last, ast.Expr):
        sys.displayhook(eval(compile(ast.Expression(last.value), name, "eval"), variables))


def serve() -> None:
    channel, process = os.dup(0), os.getpid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if WORKSPACE is not None:
        sys.path.insert(0, WORKSPACE)
    # pickle and multiprocessing look for the code's functions in this module.
    main = types.ModuleType("__main__")
    sys.modules["kinflow_driver"], sys.modules["__main__"] = sys.modules["__main__"], main
    for number, line in enumerate(os.fdopen(channel, "rb"), 1):
        name, verdict = f"<call {number}>", b"+"
        try:
            run(json.loads(line), name, vars(main))
        except BaseException as error:
            frames = error.__traceback__
            while frames and frames.tb_frame.f_code.co_filename != name:
                frames = frames.tb_next
            if not isinstance(error, SystemExit) or error.code not in (0, None):
                verdict = b"-"
                traceback.print_exception(type(error), error, frames)
        if os.getpid() != process:
            os._exit(0)
        os.write(channel, verdict)


serve()
