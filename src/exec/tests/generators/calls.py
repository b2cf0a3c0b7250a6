"""Calls of every declared builtin, with arguments that suit its parameters and with others."""

import sys
from random import Random

from values import integer, real, small, text

PATTERN = r"re.compile('(?P<n>a)(b)?')"
# A set has one item at most, since sets keep their order in a workflow.
RECEIVERS = {
    "str": ["'a,b é\\n'", "''", "'Ab {} {0}'"],
    "bytes": ["b' a,B\\tb\\n\\xff '", "b''", "b'Ab ab'", "b'12'"],
    "list": ["[3, 1, 2, 1]", "[]", "['a', None]"],
    "tuple": ["(1, 'a', 1)"],
    "range": ["range(1, 9, 2)", "range(0)"],
    "slice": ["slice(1, None, -2)"],
    "dict": ["{'a': 1, 2: [3]}", "{}"],
    "Counter": ["Counter('abca')"],
    "defaultdict": ["defaultdict(list, a=[1])"],
    "set": ["{1}", "set()"],
    "frozenset": ["frozenset('a')"],
    "dict_keys": ["{'a': 1}.keys()"],
    "dict_items": ["{'a': 1}.items()"],
    "int": ["5", "-300", "2 ** 70"],
    "float": ["2.5", "-3.0", "float('inf')"],
    "generator": ["(x for x in 'ab')"],
    "BaseException": ["KeyError('k')", "ValueError(1, 2)"],
    "StopIteration": ["StopIteration(4)"],
    "Pattern": [PATTERN],
    "Match": [f"{PATTERN}.search('éab', 1)", f"{PATTERN}.match('a')"],
}
ITERABLES = ["[1, 2]", "['a', 'b']", "'ab'", "()", "range(3)", "{'a': 1}", "[('a', 2)]", "iter([2, 1])", "[b'a']"]
FUNCTIONS = ["len", "str", "lambda *x: x", "None"]
ANYTHING = [
    *"None True 0 1 -1 2 300 2**70 1.5 '' 'a' 'é' ',' b'a' b'' [] [1] (1,'a') {} {1} int len".split(),
    *["lambda *x: 1", "(x for x in [1, 2])", "KeyError"],
    *["slice(1)"] * (sys.version_info >= (3, 12)),  # It cannot be hashed before.
]
BY_PARAMETER = {
    "iterable iterables others other source sequence iterator iterable_or_first p q": ITERABLES,
    "function key default_factory": FUNCTIONS,
    "sub sep old new chars prefix suffix fillchar fillbyte string repl template c s delete": [
        "'a'",
        "'b'",
        "','",
        "' '",
    ],
    "start end stop count maxsplit width index n k ndigits pos endpos group groups length i base tabsize": [
        *"0 1 2 3 -1 -2 8 16".split()
    ],
    "pattern": ["'a'", "'(a)|b'", PATTERN],
    "indent": ["None", "2", "'-'"],
    "separators": ["None", "',:'", "[';', '=']"],
    "reverse keepends": ["True", "False", "2"],
    "table": ["{97: 'é', 98: None}", "'xyz' * 40", "[1]", "{97: []}", "5"],
    "flags": ["0", "2", "16"],
    "byteorder": ["'big'", "'little'"],
    "errors": ["'ignore'", "'replace'", "'strict'"],
    "class_or_tuple cls": ["int", "(str, list)", "int | None", "Exception"],
}
SUITABLE = {name: values for names, values in BY_PARAMETER.items() for name in names.split()}

NOT_IN_CPYTHON = """agent shell ask workflow parallel pipeline publish ref phase fail log print args MAX_AGENTS
WorkflowError PatternError"""
# These give objects of the implementation, or exceptions with fields that no workflow has a use for.
DIFFERENT = """__init__ classmethod staticmethod property type error JSONDecodeError groupindex ImportError SyntaxError
    OSError IOError TimeoutError ConnectionError FileNotFoundError PermissionError"""
NEW_IN_3_12 = {("int", "is_integer")}


class Builtins:
    def __init__(self, declarations: list[tuple[str, str]]) -> None:
        self.members = []
        for owner, declaration in declarations:
            name, opening, rest = declaration.split(" -> ")[0].partition("(")
            name = name.split(":")[0]
            is_callable_here = owner in ("", "json", "math", "re") or owner in RECEIVERS
            is_skipped = name in f"{NOT_IN_CPYTHON * (owner != 'math')} {DIFFERENT}".split() or "Unicode" in name
            is_too_new = sys.version_info < (3, 12) and (owner, name) in NEW_IN_3_12
            if is_callable_here and not is_skipped and not is_too_new and (opening or owner not in ("", "re")):
                self.members.append((owner, name, rest[:-1].split(", ") if opening else None))
        self.turn = 0

    def call(self, random: Random) -> str:
        owner, name, parameters = self.members[self.turn % len(self.members)]
        self.turn += 1
        receiver = random.choice(RECEIVERS.get(owner, [owner or "None"]))
        member = f"x.{name}" if owner else name
        if parameters is None:
            return f"return (lambda x: plain({member}))({receiver})"
        arguments = self.arguments(random, owner, name, parameters)
        shown = "(lambda x, f: (plain(f(*given, **named)), plain(x)))"
        if owner == "math":
            # The last digit depends on the platform's C library.
            shown = "(lambda x, f: (lambda y: f'{y:.12g}' if type(y) is float else y)(f(*given, **named)))"
        return (
            f"given, named = (lambda *given, **named: (given, named))({', '.join(arguments)})\n"
            f"try:\n    return (lambda x: {shown}(x, {member}))({receiver})\n"
            # Of several faults in one call, either may be found first.
            f"except {'(TypeError, ValueError, OverflowError)' if len(arguments) > 1 else '()'}:\n    return 'refused'"
        )

    def arguments(self, random: Random, owner: str, name: str, parameters: list[str]) -> list[str]:
        arguments: list[str] = []
        must_name = False
        for index, parameter in enumerate(parameters):
            bare = parameter.split("=")[0].lstrip("*")
            can_name = "/" not in parameters[index:] and parameter[:1] != "*"
            if bare in ("", "/", "encoding") or parameter.startswith("**"):
                must_name |= parameter == "*" or bare == "encoding"
            elif parameter.startswith("*"):
                arguments += [self.value(random, owner, name, bare) for _ in range(random.randrange(3))]
                must_name = True
            elif "=" in parameter and random.random() < 0.5:
                must_name = True
            elif can_name or not must_name:
                must_name |= can_name and random.random() < 0.2 and (name, bare) != ("replace", "count")
                arguments.append(f"{bare}=" * must_name + self.value(random, owner, name, bare))
        if random.random() < 0.05 and not must_name:
            return random.choice([arguments[:-1], [*arguments, "1", "1"], [*arguments, "unknown=1"]])
        return arguments

    def value(self, random: Random, owner: str, name: str, parameter: str) -> str:
        if owner in ("set", "frozenset") or name in ("set", "frozenset"):
            return random.choice(["[1]", "'a'", "()", "1", "{1}", "[[]]", "None", "iter([1])"])
        if name in ("factorial", "comb", "perm"):
            return random.choice([small(random), "30", "1.5"])
        # CPython looks at some of these only when it needs them, and 3.11 wants an integer for a truth value.
        if random.random() < 0.25 and parameter not in (
            "indent",
            "separators",
            "errors",
            "reverse",
            "keepends",
            "flags",
            "table",
        ):
            # These would take for ever on a large number.
            is_costly = name in ("pow", "round", "range", "indices") or owner in ("re", "Pattern")
            allowed = [value for value in ANYTHING if not (is_costly and "**" in value)]
            return random.choice(
                [value for value in allowed if owner not in ("re", "Pattern", "Match") or value[0] != "b"]
            )
        if parameter in SUITABLE:
            chosen = random.choice(SUITABLE[parameter])
            return "b" + chosen if owner == "bytes" and chosen[0] == "'" and parameter != "errors" else chosen
        if owner == "math":
            return random.choice([small, real, real, integer])(random)
        return random.choice([small(random), small(random), text(random), random.choice(ITERABLES)])
