"""Formatting, and the methods of strings."""

import sys
from random import Random

from values import apply, integer, nested, number, raw_text, real, scalar, small, text


def sometimes(random: Random, chance: float, choices: list[str] | str) -> str:
    return random.choice(choices) if random.random() < chance else ""


def spec(random: Random, kinds: str) -> str:
    parts = [
        sometimes(random, 0.4, [fill + align for fill in ["", "", "*", "0", "é"] for align in "<>^="]),
        sometimes(random, 0.2, "+- "),
        sometimes(random, 0.05, "z"),
        sometimes(random, 0.15, "#"),
        sometimes(random, 0.2, "0"),
        sometimes(random, 0.6, ["1", "5", "8", "12", "25"]),
        sometimes(random, 0.25, ",_"),
        sometimes(random, 0.6 if "f" in kinds else 0.1, [".0", ".1", ".2", ".3", ".10", ".17", ".30"]),
        sometimes(random, 0.8, kinds),
    ]
    if random.random() < 0.05:
        random.shuffle(parts)
    return "".join(parts)


def format_specs(random: Random) -> str:
    make, kinds = random.choice(
        [(integer, "dbxXon"), (number, "eEfFgG%"), (real, "eEfFgG%n"), (text, "s"), (scalar, "sdfq"), (small, "c")]
    )
    chosen = spec(random, kinds)
    # From 3.14 on, the digits after the point can be grouped too.
    if sys.version_info >= (3, 14) and set(chosen.partition(".")[2]) & set(",_"):
        chosen = ""
    return apply(random.choice([f"format(x, {chosen!r})", f"f'{{x:{chosen}}}'"]), x=make(random))


def format_templates(random: Random) -> str:
    pieces = "{} {} {0} {1} {k} {k[a]} {k[0]} {0.real} {!r} {1!a:>9} {:{}} {0:{w}.{w}} {{ }} { } é [ ] . ! : 0 k r"
    template = "".join(random.choices(pieces.split(), k=random.randint(1, 4)))
    return apply("t.format(a, b, w=3, k={'a': b, 0: a})", t=repr(template), a=number(random), b=scalar(random))


def percent(random: Random) -> str:
    template, arguments = "", []
    for _ in range(random.randint(1, 2)):
        kind, make = random.choice(
            [("diu", number), ("oxX", integer), ("eEfFgG", number), ("sra", nested), ("sdcfxy%é", scalar)]
        )
        field = "".join(sometimes(random, 0.15, flag) for flag in "-+ #0")
        field += sometimes(random, 0.5, ["3", "12", "*"]) + sometimes(random, 0.4, [".", ".0", ".2", ".20", ".*"])
        arguments += [small(random) for _ in range(field.count("*"))] + [make(random)]
        template += sometimes(random, 0.3, ["é ", "%%"]) + "%" + field + random.choice(kind)
    operand = "(" + "".join(f"{argument}, " for argument in arguments) + ")"
    if random.random() < 0.3 and "*" not in template:
        template = template.replace("%", random.choice(["%(k)", "%(k)", "%(j)", "%(k", "%"]))
        operand = random.choice([f"{{'k': {arguments[-1]}}}", "Counter()", "1"])
    return apply("t % x", t=repr(template + sometimes(random, 0.03, ["%"])), x=operand)


def float_text(random: Random) -> str:
    if random.random() < 0.4:
        pieces = [*"0119._e-+ x٣\u00a0", "inf", "nan", "Infinity", "0x", "0b", "f", "p"]
        numeral = repr("".join(random.choices(pieces, k=random.randint(1, 5))))
        return apply(random.choice(["float(s)", "int(s)", "int(s, 0)", "int(s, 16)", "float.fromhex(s)"]), s=numeral)
    uses = "x, round(x, n), x.hex(), float.fromhex(x.hex()), json.dumps(x), float(repr(x))"
    return apply(f"[({uses}) for x in xs]", xs=f"[{', '.join(real(random) for _ in range(8))}]", n=small(random))


WITHOUT_ARGUMENTS = """capitalize casefold lower upper swapcase title isalnum isalpha isascii isdecimal isdigit
    isidentifier islower isnumeric isprintable isspace istitle isupper strip lstrip rstrip split rsplit splitlines
    expandtabs encode""".split()


def string_methods(random: Random) -> str:
    whole = raw_text(random, random.choice([2, 8, 8, 200]))
    start = random.randint(0, len(whole))
    part = random.choice([whole[start : start + random.randint(0, 2)], raw_text(random, 2)])
    window = random.choice(["", ", n", ", n, m", ", None, m"])
    uses = [
        "[" + ", ".join(f"s.{name}()" for name in random.sample(WITHOUT_ARGUMENTS, 8)) + "]",
        f"s.{random.choice(['find', 'rfind', 'index', 'rindex', 'count'])}(t{window})",
        f"s.startswith(t{window}), s.endswith((t, 'é'){window})",
        "s.strip(t), s.lstrip(t), s.rstrip(t), s.removeprefix(t), s.removesuffix(t)",
        "s.split(t, n), s.rsplit(t, n), s.partition(t), s.rpartition(t)",
        "s.split(None, n), s.rsplit(None, n), s.splitlines(True), s.expandtabs(n)",
        "s.replace(t, 'é'), s.replace(t, '', n), t.join(s), t in s, s < t, s * n",
        "s.center(m), s.zfill(m), s.ljust(m, t), s.rjust(m, t)",
        "s.translate(str.maketrans(t, t[::-1], 'a')), repr(s), ascii(s), sorted(s), list(reversed(s))",
        "s.encode()[n:].decode('utf-8', 'replace'), s.encode('ascii', 'backslashreplace'), s.encode()[:m].decode()",
    ]
    return apply(f"({random.choice(uses)})", s=ascii(whole), t=ascii(part), n=small(random), m=small(random))
