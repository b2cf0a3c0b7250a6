"""Regular expressions: well-formed ones on many subjects, and random syntax."""

import sys
from random import Random

ATOMS = (
    r"""a a a b b c ab é É 日 K s ß i . . \d \w \w \s \W \S \D \n \. \x61 \u00e9 \141 - _ 1
    [ab] [^a] [a-c] [^\n] [\w-] [^\W\d] [\s\S] [à-ÿ] [A-Z] [^é] []a] [İ] [σ] [\ud800-\udfff]""".split()
    + [" "]
)
# From 3.14 on, \B matches in an empty text.
ANCHORS = [r"^", r"$", r"\b", r"\A", r"\Z", r"\B" if sys.version_info < (3, 14) else r"\b"]
COUNTS = ["*", "*", "+", "+", "?", "{2}", "{1,2}", "{,2}", "{2,}", "{0}"]
LETTERS = "aaaaabbbcAB  \n\n1-_.éÉ日٣Kkſsıİςß\x1c"
FLAGS = ["0", "0", "0", "re.I", "re.M", "re.S", "re.A", "re.I | re.A", "re.X", "re.M | re.S"]
SYNTAX = (
    r"""( ( ) ) [ ] [^ { } {1 ,2} {2,1} * + ? | \ \1 \2 \0 \8 \400 \x \x4 \u12 \q \d \b - a b z é . ^ $ # :
    (? (?: (?P (?P<n> (?P<1> (?P=n) (?P=m) (?= (?<= (?<! (?< (?# (?> (?(1) (?(n) (?(0) (?i) (?x) (?a) (?u) (?L)
    (?i: (?-i: (?i-i: (?-a: (?iq (?- > \g<1> \g<n> \g< \n""".split()
    + [" ", "\n"]
)


class Pattern:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.opened = 0
        self.closed: list[int] = []

    def alternatives(self, depth: int, captures: bool = True) -> str:
        count = self.random.choice([1, 1, 1, 2, 3])
        return "|".join(self.sequence(depth, captures) for _ in range(count))

    def sequence(self, depth: int, captures: bool) -> str:
        return "".join(self.item(depth, captures) for _ in range(self.random.choice([0, 1, 1, 1, 2, 2, 3])))

    def item(self, depth: int, captures: bool) -> str:
        random = self.random
        if random.random() < 0.1:
            return random.choice(ANCHORS)
        if random.random() < 0.6:
            return self.atom(depth, captures)
        # Possessive repeats of groups go wrong in early releases of 3.11.
        greed = random.choice(["", "", "", "?", "+"])
        return self.atom(0 if greed == "+" else depth, captures) + random.choice(COUNTS) + greed

    def atom(self, depth: int, captures: bool) -> str:
        random = self.random
        kind = random.randrange(20) if depth > 0 else 20
        if kind < 4 and captures:
            self.opened += 1
            number = self.opened
            name = random.choice(["", "", f"?P<g{number}>"])
            inside = self.alternatives(depth - 1)
            self.closed.append(number)
            return f"({name}{inside})"
        if kind < 7:
            opening = random.choice([":", ":", ":", "i:", "s:", "-i:", "m:", ">"])
            return f"(?{opening}{self.alternatives(depth - 1, captures)})"
        if kind == 7:
            # CPython keeps some of what a failed look-ahead captured.
            sign = random.choice("=!")
            return f"(?{sign}{self.alternatives(depth - 1, captures and sign == '=')})"
        if kind == 8:
            return f"(?<{random.choice('=!')}{random.choice(ATOMS)})"
        if kind == 9 and self.closed:
            return f"(?:\\{random.choice(self.closed)})"
        if kind == 10 and self.closed:
            return f"(?({random.choice(self.closed)}){self.sequence(0, False)}|{self.sequence(0, False)})"
        return random.choice(ATOMS)


def subject(random: Random) -> str:
    return "".join(random.choices(LETTERS[: random.choice([8, 14, 99])], k=random.randrange(9)))


def regex_matching(random: Random) -> str:
    start = random.randrange(3)
    window = random.choice(["", "", f", {start}", f", {start}, {start + random.randrange(6)}"])
    count = random.choice(["", "", ", 1", ", -1"])
    use = random.choice(
        [
            f"parts(p.search(s{window}))",
            f"parts(p.match(s{window}))",
            f"parts(p.fullmatch(s{window}))",
            f"[parts(m) for m in p.finditer(s{window})]",
            f"p.findall(s{window})",
            f"p.split(s{count})",
            rf"p.subn(r'<\g<0>\n>', s{count})",
            f"p.sub(lambda m: repr(m.groups('-')), s{count})",
        ]
    )
    return (
        f"p = re.compile({Pattern(random).alternatives(2)!r}, {random.choice(FLAGS)})\n"
        "parts = lambda m: m and (m, [m.span(g + 1) for g in range(p.groups)], m.groupdict(), m.lastindex)\n"
        f"return [{use} for s in {[subject(random) for _ in range(5)]!r}]"
    )


def regex_syntax(random: Random) -> str:
    text = "".join(random.choices(SYNTAX, k=random.randint(1, 5)))
    if "\\z" in text:  # An escape from 3.14 on.
        return "return None"
    if random.random() < 0.25:
        return f"return [re.sub('(?P<n>a)|(b)', t, 'cab') for t in [{text!r}]]"
    return f"return [(re.findall(p, 'ab z{{1-é'), re.compile(p).flags) for p in [{text!r}]]"
