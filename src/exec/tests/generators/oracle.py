"""Prints generated programs, each with its outcome on this CPython, as JSON.

Usage: oracle.py GENERATOR SEED COUNT DECLARATIONS
"""

import ast
import json
import math
import re
import sys
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable
from random import Random
from typing import Any

import calls
import data
import programs
import regexes
import texts

# Sets and iterators are shown in a form that does not depend on hashing or on addresses.
PLAIN = """
def plain(x):
    if isinstance(x, (set, frozenset)):
        return type(x).__name__, sorted(repr(item) for item in x)
    if x is None or isinstance(x, (int, float, str, bytes, list, tuple, dict, range, slice, type, BaseException)):
        return x
    if type(x).__name__ in ("Match", "Pattern", "dict_keys", "dict_values", "dict_items"):
        return x
    try:
        items = iter(x)
    except TypeError:
        return "an object"
    return [item for _, item in zip(range(20), items)]
"""

MAIN = """
async def main():
    try:
        return repr(case())
    except Exception as error:
        return type(error).__name__ + ": " + str(error)
"""

# Messages change from one release to the next, and kinflow's are those of 3.12.
COMPARES_MESSAGES = sys.version_info[:2] == (3, 12)

# kinflow words these its own way: wrong calls of builtins, and limits that are not CPython's.
OWN_WORDING = re.compile(r"argument|descriptor|set_int_max_str_digits|too large to convert|at 0x")


class OwnScopes(ast.NodeTransformer):
    """Turns comprehensions into generators. CPython 3.12 inlines them, and then confuses names that they shadow."""

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        return self.collect("list", node.elt, node.generators)

    def visit_DictComp(self, node: ast.DictComp) -> ast.AST:
        return self.collect("dict", ast.Tuple([node.key, node.value], ast.Load()), node.generators)

    def collect(self, kind: str, item: ast.expr, loops: list[ast.comprehension]) -> ast.AST:
        return self.generic_visit(ast.Call(ast.Name(kind, ast.Load()), [ast.GeneratorExp(item, loops)], []))


def run(body: str, compares_messages: bool) -> dict[str, object]:
    script = (PLAIN if "plain(" in body else "") + "def case():\n" + textwrap.indent(body, "    ") + "\n"
    names: dict[str, Any] = {"json": json, "math": math, "re": re, "Counter": Counter, "defaultdict": defaultdict}
    raises = type_only = False
    try:
        exec(compile(ast.fix_missing_locations(OwnScopes().visit(ast.parse(script))), "case.py", "exec"), names)
        expected = repr(names["case"]())
    except Exception as error:
        raises = True
        type_only = not compares_messages or bool(OWN_WORDING.search(str(error)))
        kind = "PatternError" if isinstance(error, re.error) else type(error).__name__
        expected = f"{kind}: {'' if type_only else error}"
    return {"shown": body, "script": script + MAIN, "expected": expected, "type_only": type_only, "raises": raises}


def is_comparable(expected: str) -> bool:
    """A workflow has no complex numbers, lone surrogates or addresses. Python 3.11 cannot nest f-strings."""
    return not re.search(r"\dj\b|complex|\\ud[89a-f]|[\ud800-\udfff]| at 0x|^(Memory|Syntax)Error:", expected)


def main() -> None:
    name, seed, count, declarations = sys.argv[1:]
    generate: Callable[[Random], str]
    if name == "builtins":
        generate = calls.Builtins(json.loads(declarations)).call
    else:
        generate = next(getattr(module, name) for module in (data, programs, regexes, texts) if hasattr(module, name))
    random = Random(f"{name} {seed}")
    compares_messages = COMPARES_MESSAGES and name != "builtins"
    cases = (run(generate(random), compares_messages) for _ in range(int(count)))
    json.dump([case for case in cases if is_comparable(str(case["expected"]))], sys.stdout)


if __name__ == "__main__":
    main()
