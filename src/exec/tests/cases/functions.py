calls = 0


def test_every_kind_of_parameter():
    def f(a, b=2, /, c=3, *rest, d, e=5, **named):
        return a, b, c, rest, d, e, named

    same(f(1, d=4), (1, 2, 3, (), 4, 5, {}))
    same(f(1, 2, 3, 4, 5, e=0, d=6, a=7), (1, 2, 3, (4, 5), 6, 0, {"a": 7}))
    same(f(*"ab", *[1], **{"d": 2}, **{"z": 3}), ("a", "b", 1, (), 2, 5, {"z": 3}))
    same(f(*(n for n in range(4)), d=1), (0, 1, 2, (3,), 1, 5, {}))


def plain(a, b, *, c=1):
    return a


def test_wrong_calls():
    f = hidden(plain)
    raises(TypeError, lambda: f(), "plain() missing 2 required positional arguments: 'a' and 'b'")
    raises(TypeError, lambda: f(1, 2, 3), "plain() takes 2 positional arguments but 3 were given")
    raises(TypeError, lambda: f(1, 2, a=3), "plain() got multiple values for argument 'a'")
    raises(TypeError, lambda: f(1, 2, z=3), "plain() got an unexpected keyword argument 'z'")
    raises(TypeError, lambda: f(1, 2, c=1, **{"c": 2}))
    raises(TypeError, lambda: f(1, 2, **{1: 2}), "keywords must be strings")
    raises(TypeError, lambda: f(*hidden(1)))
    raises(TypeError, lambda: f(**hidden([])))
    raises(TypeError, lambda: hidden(3)(), "'int' object is not callable")


def test_defaults_are_evaluated_once():
    def collect(item, into=[]):
        into.append(item)
        return into

    collect(1)
    same(collect(2), [1, 2])


def test_closures_bind_late():
    late, early = [], []
    for n in range(3):
        late.append(lambda: n)
        early.append(lambda n=n: n)
    same([f() for f in late], [2, 2, 2])
    same([f() for f in early], [0, 1, 2])


def test_each_run_of_a_comprehension_has_its_own_variable():
    rows = [[lambda: n for n in range(size)] for size in (1, 3)]
    same([[f() for f in row] for row in rows], [[0], [2, 2, 2]])


def test_nonlocal_and_global():
    def counter():
        count = 0

        def step():
            nonlocal count
            global calls
            count += 1
            calls += 1
            return count

        return step

    first, second = counter(), counter()
    same([first(), first(), second(), calls], [1, 2, 1, 3])


def test_an_operand_is_read_before_a_later_one_changes_it():
    x = 1

    def change():
        nonlocal x
        x = 10
        return 0

    same(x + change(), 1)
    y = 1
    same((y, (y := 2), y), (1, 2, 2))
    y += (y := 5)
    same(y, 7)


def test_unbound_variables():
    def read(is_set):
        if is_set:
            value = 1
        return value

    def read_deleted(is_deleted):
        value = 1
        if is_deleted:
            del value
        return (lambda: value)()

    message = "cannot access local variable 'value' where it is not associated with a value"
    raises(UnboundLocalError, lambda: read(False), message)
    raises(NameError, lambda: read_deleted(True))


def test_decorators_apply_from_the_inside():
    order = []

    def tag(name):
        order.append(name)
        return lambda function: lambda *given, **named: f"<{name}>{function(*given, **named)}"

    @tag("a")
    @tag("b")
    def text(word, end="."):
        return word + end

    same((text("x", end="!"), order), ("<a><b>x!", ["a", "b"]))


def test_functions_have_attributes():
    def counted(function):
        def wrapper(n=1):
            wrapper.calls += 1
            return function(n)

        wrapper.calls = 0
        return wrapper

    first, second = counted(abs), counted(abs)
    same((first(), first(-2), first.calls, second.calls), (1, 2, 2, 0))
    del first.calls
    raises(AttributeError, lambda: first.calls, "'function' object has no attribute 'calls'")


def test_recursion():
    def depth(n):
        return n and 1 + depth(n - 1)

    same(depth(800), 800)
    raises(RecursionError, lambda: depth(5000))
    same(depth(3), 3)


def test_annotations_do_nothing():
    def f(x: "int", *rest: str) -> list[str] | None:
        y: dict[str, int]
        z: int = x
        return z

    same(f("a"), "a")


def test_methods_and_builtins_are_values():
    scores = {"a": 2, "b": 1}
    same(sorted(scores, key=scores.get), ["b", "a"])
    same(min(scores, key=scores.__getitem__), "b")
    same(list(map(str.strip, [" a", "b "])), ["a", "b"])
    same(list(map(dict.fromkeys, ["aa"])), [{"a": None}])
    same([type(len).__name__, plain.__name__, (lambda: 0).__name__], ["builtin_function_or_method", "plain", "<lambda>"])
    assert scores.get == scores.get and plain is plain and len({plain, plain, same}) == 2


def test_unpacking():
    a, (b, *c), [d], *e = 1, "xyz", {2: 3}, 4
    same((a, b, c, d, e), (1, "x", ["y", "z"], 2, [4]))
    same(([*"ab", *range(1)], {**{1: 2}, 1: 3, **{4: 5}}), (["a", "b", 0], {1: 3, 4: 5}))

    def pair(items):
        first, second = items

    raises(ValueError, lambda: pair([1]), "not enough values to unpack (expected 2, got 1)")
    raises(ValueError, lambda: pair(iter(lambda: 1, 2)), "too many values to unpack (expected 2)")
    raises(TypeError, lambda: pair(None), "cannot unpack non-iterable NoneType object")


def test_targets_are_assigned_from_the_left():
    items, i = [0, 0, 0], 0
    i, items[i] = 1, 5
    same(items, [0, 5, 0])
    for i, items[i] in enumerate("ab"):
        pass
    same(items, ["a", "b", 0])
    for i, i in enumerate("ab"):
        pass
    same(i, "b")


async def test_async_functions():
    async def double(n):
        return 2 * n

    async def fail():
        raise KeyError("k")

    waiting = double(1)
    same([await double(n) for n in range(3) if await double(n)], [2, 4])
    same({n: await double(await double(n)) for n in [1]}, {1: 4})
    same(await waiting, 2)
    for awaited, expected in [(waiting, RuntimeError), (fail(), KeyError), (hidden(1), TypeError)]:
        try:
            await awaited
            assert False
        except (RuntimeError, KeyError, TypeError) as error:
            same(type(error), expected)


def test_defaults_and_captures_fill_the_rest_of_a_frame():
    outer = "outer"

    def spread(a, b="b", c="c"):
        return a, b, c, outer

    same(spread(1), (1, "b", "c", "outer"))
    same(spread(1, 2), (1, 2, "c", "outer"))
    same(list(map(spread, [1], [2], [3])), [(1, 2, 3, "outer")])
    raises(TypeError, lambda: hidden(spread)())


def test_builtins_as_callbacks():
    counts = {"a": 2, "b": 1}
    same(sorted(counts, key=counts.get), ["b", "a"])
    same(list(map(int, ["1", "2"])), [1, 2])
    same(list(map("-".join, [iter("ab"), (c for c in "cd")])), ["a-b", "c-d"])
    same(list(map(next, [iter([1]), iter([]), iter([2])])), [1])


async def test_a_coroutine_runs_once_whether_it_is_kept_or_awaited_at_once():
    async def add(a, b=10):
        return a + b

    kept = [add(n) for n in range(3)]
    same([await add(1, b=2), await kept[2], await kept[0], await kept[1]], [3, 12, 10, 11])
    again = add(1)
    same(await again, 11)
    try:
        await again
    except RuntimeError as error:
        same(str(error), "cannot reuse already awaited coroutine")
    else:
        assert False


def test_one_starred_argument_may_be_any_iterable():
    def given(*values, **named):
        return values, named

    items = [1, 2]
    same((given(*items), given(*"ab", k=1), given(*{3: 0})), (((1, 2), {}), (("a", "b"), {"k": 1}), ((3,), {})))
    same(given(*(f"{n}!" for n in items), **{"k": "v" * 2}), (("1!", "2!"), {"k": "vv"}))
    raises(TypeError, lambda: given(*hidden(1)))
