"""Numbers, containers and JSON."""

import json
import sys
from random import Random

from values import apply, integer, nested, number, raw_text, real, small, text


def arithmetic(random: Random) -> str:
    a, b = number(random), number(random)
    kind = random.randrange(10)
    if kind < 4:
        return apply(f"a {random.choice('+ - * / / // // % % & | ^'.split())} b", a=a, b=b)
    if kind == 4:
        exponent = random.choice([small(random), "64", "0.5", "-1.5", "63"])
        return apply(f"a {random.choice(['**', '**', '<<', '>>'])} b", a=a, b=exponent)
    if kind == 5:
        return apply("(a < b, a <= b, a == b, a != b, a > b, a >= b, a == a or 0, max(a, b), min(a, b))", a=a, b=b)
    if kind == 6:
        return apply("(len({a, float(a)}), a == float(a), a < float(a), a + 1 > float(a))", a=integer(random))
    if kind == 7:
        return apply("pow(a, b, c)", a=integer(random), b=small(random), c=integer(random))
    # From 3.12 on, sum() carries the rounding error of floats.
    total = "sum([a / 1, b / 1, 0.1, n, -a / 1, 0.2])" if sys.version_info[:2] == (3, 12) else "a"
    uses = """divmod(a,b) round(a) round(a,n) int(a) float(a) -a ~a abs(a)
        math.floor(a) math.hypot(a,b,n) math.fsum([a,b,0.1,-a])"""
    return apply(random.choice([*uses.split(), total]), a=a, b=b, n=small(random))


def slices(random: Random) -> str:
    def bound() -> str:
        return random.choice(["", "", small(random), small(random), str(random.randint(-300, 300)), integer(random)])

    chosen = ":".join([bound(), bound(), random.choice(["", "", "-1", bound()])])
    if random.random() < 0.3:
        change = random.choice([f"del x[{chosen}]", f"x[{chosen}] = range({small(random)})", f"x[{chosen}] = x"])
        return f"x = list(range({small(random)}))\n{change}\nreturn x"
    sequences = [text(random, 300), text(random), "list(range(7))", "(1, 2, 3)", "b'abcdef'"]
    # The bounds of a range have 64 bits in a workflow.
    if len(chosen) < 15:
        sequences.append(f"range({small(random)}, {small(random)}, {random.choice('1 2 -1 -3'.split())})")
    return apply(f"x[{random.choice([chosen, chosen, bound() or '0'])}]", x=random.choice(sequences))


def sorting(random: Random) -> str:
    def pair(random: Random) -> str:
        return f"({small(random)}, {text(random, 2)})"

    make = random.choice([small, number, text, pair, real, lambda _: random.choice(["1", "1.0", "True", "0", "-0.0"])])
    # Where NaN ends up depends on the algorithm.
    items = [make(random).replace("nan", "inf") for _ in range(random.choice([0, 1, 2, 5, 30, 90]))]
    key = random.choice(["None", "None", "repr", "lambda x: len(str(x))", "lambda x: (not x, x)"])
    uses = "sorted(x, key=k), sorted(x, key=k, reverse=True), min(x, key=k, default=0), max(x, key=k, default=0)"
    return apply(f"({uses}, Counter(x).most_common({small(random)}))", x=f"[{', '.join(items)}]", k=key)


STEPS = """x.append(K); x.insert(N, K); x.pop(); x.pop(0); x.pop(N); x.remove(K); x.extend(range(N)); x.reverse();
    x.index(K); x.count(K); x.extend(x[:40]); x.insert(0, K); x[N]; x[N:N]; x + x == x * 2;
    d.setdefault(K, N); d.pop(K); d.pop(K, 0); d.popitem(); d.get(K); d[K]; K in d; list(reversed(d.items()));
    d.update({K: N}, k=1); d.update(zip(range(N * 4), x)); d | {K: 1}; d == dict(reversed(d.items())); d.copy();
    s.add(K); s.discard(K); s.remove(K); s.update(range(N * 4)); s.symmetric_difference_update([K, K]);
    s.difference_update(range(N)); s - {K}; s | {K}; s ^ d.keys(); s <= set(x); s.isdisjoint(x); d.keys() - s;
    c.update([K, K]); c.subtract([K]); c[K]; c.most_common(N); c.total(); +c; -c; c + Counter(x); c - Counter(x);
    c & Counter(x); c | Counter(x); c <= Counter(x); list(c.elements()); l[K].append(N); l.get(K); l | d"""


def containers(random: Random) -> str:
    def fill(symbol: str) -> str:
        keys = ["'a'", "'é'", "(1, 2)", "None", "2.5", small(random), small(random), small(random)]
        return {"K": random.choice(keys), "N": small(random)}.get(symbol, symbol)

    choices = [step.strip() for step in STEPS.split(";") if step.strip()]
    steps = ("".join(map(fill, step)) for step in random.choices(choices, k=25))
    return (
        "x, d, s, c, l, seen = [], {}, set(), Counter(), defaultdict(list), []\n"
        f"for step in [{', '.join(f'lambda: {step}' for step in steps)}]:\n"
        "    try:\n"
        "        seen.append(repr(plain(step())))\n"
        "    except (LookupError, ValueError) as error:\n"
        "        seen.append(type(error).__name__)\n"
        "return seen, x, d, plain(s), c, l"
    )


def json_reading(random: Random) -> str:
    value = eval(nested(random, 3))
    document = json.dumps(value, ensure_ascii=random.random() < 0.5, indent=random.choice([None, 1]))
    for _ in range(random.choice([0, 1, 1, 2])):
        at = random.randint(0, len(document))
        piece = random.choice([*'{}[],:"\\ \n-+.e0u', "", "", "\\u00e9", "\\u12", "null", "NaN", raw_text(random, 1)])
        document = document[:at] + piece + document[at + random.randrange(2) :]
    return apply(f"json.loads(s{random.choice(['', '', ', strict=False'])})", s=ascii(document))


def json_writing(random: Random) -> str:
    options = """indent=2 indent=0 indent='\\t' sort_keys=True ensure_ascii=False separators=(',',':') allow_nan=False
        skipkeys=True default=str default=list""".split()
    chosen = {option.split("=")[0]: option for option in random.sample(options, random.randrange(4))}
    value = random.choice([nested(random, 3)] * 5 + ["{(1,): 2, 'r': range(2)}", "[b'a', Counter('aab')]"])
    return apply(f"json.dumps(x, {', '.join(chosen.values())})", x=value)
