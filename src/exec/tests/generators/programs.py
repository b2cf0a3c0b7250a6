"""Expressions and statements that record the order in which their parts run."""

import textwrap
from random import Random

NAMES = "abc"

START = """a, b, c, seen, table = 1, 2, 3, [], [0, 1, 2]
def note(value):
    seen.append(value)
    return value
def add(x, y=10, /, *more, z=100, **named):
    return x + 2 * y + sum(more) + 3 * z + len(named)
"""


def expression(random: Random, depth: int, assigns: bool = True) -> str:
    """An integer. With `assigns`, it may hold `:=`."""
    if depth <= 0:
        return random.choice([*NAMES, *NAMES, "0", "1", "2", "5", "table[0]"])
    forms = [
        "note(E)",
        "(E + E)",
        "(E - E)",
        "(E * E % 97)",
        "(E // (E or 1))",
        "(-E)",
        "(E and E)",
        "(E or E)",
        "(not E)",
        "(E if E else E)",
        "(E < E <= E)",
        "(E == E != E)",
        "(E in (E, E))",
        "(E not in [E])",
        "[E, E, E][E % 3]",
        "(*[E, E], E)[1]",
        "{E: E, **{E: E}}.get(E, E)",
        "len({E, E})",
        "len(f'{E}-{E!r:>{E % 4}}')",
        "add(E)",
        "add(E, E, E, z=E)",
        "add(*[E, E], **{'q': E})",
        "max(E, E, key=lambda V: P)",
        "(lambda V, k=E: P + k)(E)",
        "sum(P for V in range(P % 4) if P)",
        "sum([P for V in (P, P) for V in range(2)])",
        "any(P for V in [P, P])",
        "all(P for V in [P, P])",
        "next((P for V in range(3) if P), E)",
        "len({P: P for V in range(3)})",
        "len(''.join(str(P) for V in range(2)))",
        "sum(f() for f in [lambda: P for V in range(2)])",
        "min((P for V in range(2)), default=E)",
        "sorted(P for V in range(3))[0]",
        "sum(map(lambda V: P, filter(None, [E, E])))",
    ]
    if assigns:
        forms += ["(V := E)"] * 4 + ["sum((V := P) for _ in range(2))"]
    return expand(random, random.choice(forms), depth - 1, assigns)


def expand(random: Random, form: str, depth: int, assigns: bool = True) -> str:
    """Puts an expression for each E, one without `:=` for each P, and a variable for each V."""

    def fill(index: int, symbol: str) -> str:
        if symbol not in "EPV" or form[index + 1 : index + 2].isalpha():
            return symbol
        if symbol == "V":
            return random.choice(NAMES)
        return expression(random, random.randint(0, depth), assigns and symbol == "E")

    return "".join(fill(index, symbol) for index, symbol in enumerate(form))


def expressions(random: Random) -> str:
    return f"{START}{random.choice(NAMES)} = {expression(random, 3)}\nreturn a, b, c, seen"


SIMPLE = [
    "V = E",
    "V = V = E",
    "V += E",
    "V, V = E, E",
    "a, b = b, a",
    "V, *_, V = E, E, E",
    "(V, V), V = [E, E], E",
    "table[E % 3] = E",
    "table[E % 3] += E",
    "V, table[V % 3] = E, E",
    "note(E)",
    "note(E)",
    "assert E or V, E",
]
RARE = ["raise KeyError(E)", "raise ValueError(E)", "return E", "del V", "V = 1 // E"]
# B is a block, L a loop's block, G a generator's, and F another function's.
COMPOUND = [
    "if E:\nB",
    "if E:\nB\nelif E:\nB\nelse:\nB",
    "for V in range(E % 4):\nL",
    "for V in [E, E]:\nL\nelse:\nB",
    "for V, V in enumerate(table):\nL",
    "for V, V in zip(range(2), table):\nL",
    "for V, V in {E: E, 7: 8}.items():\nL",
    "while note(len(seen)) < 30 and E:\nL\nelse:\nB",
    "try:\nB\nexcept KeyError as error:\n    note(error.args)\nB",
    "try:\nB\nexcept (ValueError, NameError):\nB\nelse:\nB\nfinally:\nB",
    "try:\nB\nfinally:\nB",
    "try:\nB\nexcept Exception:\nB\n    raise",
    "match [E, E]:\n    case [0, V]:\n  B\n    case [V, 1 | 2] if E:\n  B\n    case [*_, V]:\n  B",
    "def inner@():\n    nonlocal a, b, c\nF\n    return E\nnote(inner@())",
    "def inner@(a=E):\n    nonlocal b, c\nF\nnote(inner@())",
    "def items@():\n    nonlocal a, b, c\n    yield E\nG\nfor V in list(items@()):\nL",
    "def items@():\n    nonlocal a, b, c\n    yield E\nG\nnote([P for V in items@()])",
]


def block(random: Random, depth: int, in_loop: bool, in_generator: bool) -> str:
    return "\n".join(statement(random, depth, in_loop, in_generator) for _ in range(random.randint(1, 3)))


def statement(random: Random, depth: int, in_loop: bool, in_generator: bool) -> str:
    if depth == 0 or random.random() < 0.45:
        forms = SIMPLE * 2 + RARE + ["break", "continue"] * 3 * in_loop
        forms += ["yield E", "note((yield E))", "yield from [E, E]"] * 3 * in_generator
        return expand(random, random.choice(forms), 1)
    contexts = {"B": (in_loop, in_generator), "L": (True, in_generator), "F": (False, False), "G": (False, True)}
    lines = []
    for line in random.choice(COMPOUND).replace("@", str(random.randrange(10**6))).split("\n"):
        if line.strip() in contexts:
            indent = " " * (8 if line.startswith(" ") else 4)
            lines.append(textwrap.indent(block(random, depth - 1, *contexts[line.strip()]), indent))
        else:
            lines.append(expand(random, line, 1))
    return "\n".join(lines)


def statements(random: Random) -> str:
    body = textwrap.indent(block(random, 3, False, False), "    ")
    return (
        f"{START}def run(a, b, c):\n{body}\n    return a, b, c\n"
        "try:\n    return run(1, 2, 3), seen, table\n"
        "except NameError:\n    return 'unbound', seen, table\n"
        "except Exception as error:\n    return type(error), seen, table"
    )
