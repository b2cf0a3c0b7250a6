"""Random values, as source text."""

import math
import struct
from random import Random

# Each has had its properties since Unicode 14, which CPython 3.11 has.
CHARACTERS = "aabbcAZ  ,,.-_019\t\n\r'\"\\éÉßǅǆİıΣσς日本٣²½Ⅷ😀\u0301\u00a0\u2028\u200b\x00\x0b\x1c\x7f\x85\xadŉﬁ"
EDGES = [0, 1, 2, 3, 7, 10, 255, 1000, 1234567, 2**31, 2**53, 2**63, 2**64, 10**30, 2**1024]
FLOATS = [0.0, 0.1, 0.5, 1.0, 1.5, 2.5, 2.675, 0.0001, 1e-5, 1e15, 1e16, 1e22, 1e23, 5e-324, 1.7e308, 2.0**63]


def small(random: Random) -> str:
    return str(random.randint(-4, 9))


def integer(random: Random) -> str:
    size = random.choice(EDGES) + random.choice([0, 0, 1, -1])
    if random.random() < 0.3:
        size = random.getrandbits(random.choice([4, 20, 62, 64, 130]))
    return str(size * random.choice([1, 1, -1]))


def real(random: Random) -> str:
    value: float = random.choice(
        [
            random.choice(FLOATS),
            random.choice([*FLOATS, math.inf, math.nan]),
            round(random.uniform(0, 2000), random.randrange(5)),
            random.random() * 10.0 ** random.randint(-8, 20),
            2.0 ** random.randint(-70, 70) * random.choice([1, 3, 5]),
            struct.unpack("d", random.randbytes(8))[0],
        ]
    ) * random.choice([1, 1, -1])
    return repr(value) if math.isfinite(value) else f"float('{value}')"


def number(random: Random) -> str:
    return random.choice([small, integer, integer, real, real, lambda _: random.choice(["True", "False"])])(random)


def raw_text(random: Random, longest: int = 8) -> str:
    alphabet = CHARACTERS[: random.choice([4, 11, 23, 99, 99])]
    return "".join(random.choices(alphabet, k=random.randint(0, longest)))


def text(random: Random, longest: int = 8) -> str:
    return ascii(raw_text(random, longest))


def scalar(random: Random) -> str:
    return random.choice([number, small, text, text, lambda _: "None"])(random)


def nested(random: Random, depth: int = 2) -> str:
    if depth == 0 or random.random() < 0.3:
        return scalar(random)
    items = [nested(random, depth - 1) for _ in range(random.randrange(4))]
    # Every NaN is the same key in a workflow.
    keys = (random.choice([text, text, text, scalar])(random).replace("nan", "inf") for _ in items)
    return random.choice(
        [
            "[" + ", ".join(items) + "]",
            "(" + "".join(f"{item}, " for item in items) + ")",
            "{" + ", ".join(f"{key}: {item}" for key, item in zip(keys, items, strict=True)) + "}",
        ]
    )


def apply(expression: str, **arguments: str) -> str:
    """Passes the values as parameters, so that the checker does not know their types."""
    return f"return (lambda {', '.join(arguments)}: {expression})({', '.join(arguments.values())})"
