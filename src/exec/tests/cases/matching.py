def describe(value):
    match value:
        case None | True:
            return "constant"
        case 0 | -1.5 | "zero" | b"z":
            return "literal"
        case int(n) | float(n) if n > 100:
            return f"large {n}"
        case int():
            return "int"
        case []:
            return "empty"
        case [("a" | "b") as letter, *rest]:
            return letter, rest
        case (first, *_, [last]):
            return first, last
        case {"kind": "pair", "items": [x, y], **others}:
            return x, y, others
        case {}:
            return "mapping"
        case str(text):
            return text
        case _:
            return "other"


def test_literals_and_guards():
    values = [None, True, False, 0.0, -1.5, "zero", b"z", 1, 101, 200.5, 2.5]
    expected = ["constant"] * 2 + ["literal"] * 5 + ["int", "large 101", "large 200.5", "other"]
    same([describe(value) for value in values], expected)


def test_sequences():
    same([describe(x) for x in ((), range(0), ("b", 1, 2), [1, 2, [3]])], ["empty", "empty", ("b", [1, 2]), (1, 3)])
    same([describe(x) for x in ("ab", b"", iter([]), set(), [1])], ["ab", "other", "other", "other", "other"])


def test_mappings():
    same(describe({"items": (1, 2), "kind": "pair", "more": 3}), (1, 2, {"more": 3}))
    counts = defaultdict(list)
    same((describe(counts), describe(Counter()), len(counts)), ("mapping", "mapping", 0))


class Point:
    ORIGIN = 0

    def __init__(self, x, y):
        self.x, self.y = x, y


def test_classes_and_dotted_values():
    def place(value):
        match value:
            case Point(x=Point.ORIGIN, y=y):
                return y
            case Point(x=[_, second]):
                return second
            case KeyError(args=(key,)):
                return key

    same([place(v) for v in (Point(0, 5), Point([1, 2], 0), Point(1, 1), KeyError("k"))], [5, 2, None, "k"])


def test_a_failed_guard_keeps_its_bindings():
    match 1, 2:
        case a, b if a > b:
            assert False
    same((a, b), (1, 2))


def test_match_is_still_a_name():
    match = re.match("a", "a")
    case = match[0]
    same(case, "a")
