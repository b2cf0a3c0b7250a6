def naturals():
    n = 0
    while True:
        yield n
        n += 1


def test_generators_are_lazy():
    seen = []
    items = (seen.append(n) or n for n in naturals())
    same((seen, next(items), next(items), seen), ([0, 1], 0, 1, [0, 1]))
    assert 5 in items and next(items) == 6
    assert any(n > 3 for n in naturals()) and not all(n < 3 for n in naturals())
    same(list(zip("ab", map(str, filter(None, naturals())))), [("a", "1"), ("b", "2")])
    same(next(enumerate(naturals(), 7)), (7, 0))


def test_only_the_first_iterable_is_evaluated_at_once():
    outer, inner = [1], [2]
    pairs = ((a, b) for a in outer for b in inner)
    outer, inner = [3], [4]
    same(list(pairs), [(1, 4)])
    same(list(pairs), [])
    raises(TypeError, lambda: (x for x in hidden(1)), "'int' object is not iterable")


def test_send_and_return():
    def total():
        sum_so_far = 0
        while (item := (yield sum_so_far)) is not None:
            sum_so_far += item
        return "done", sum_so_far

    g = total()
    raises(TypeError, lambda: g.send(1), "can't send non-None value to a just-started generator")
    same([next(g), g.send(2), g.send(3)], [0, 2, 5])
    same(raises(StopIteration, lambda: next(g)).value, ("done", 5))
    same(raises(StopIteration, lambda: next(g)).value, None)
    same(next(g, "default"), "default")


def test_throw_and_close():
    seen = []

    def guarded():
        try:
            while True:
                try:
                    yield "ready"
                except KeyError as error:
                    yield error.args
        finally:
            seen.append("closed")

    g = guarded()
    same([next(g), g.throw(KeyError(1)), next(g)], ["ready", (1,), "ready"])
    same((g.close(), g.close(), seen, list(g)), (None, None, ["closed"], []))
    raises(ValueError, lambda: guarded().throw(ValueError))
    same(seen, ["closed"])


def test_a_generator_cannot_ignore_close():
    def stubborn():
        try:
            yield
        except GeneratorExit:
            yield

    g = stubborn()
    next(g)
    raises(RuntimeError, g.close, "generator ignored GeneratorExit")


def test_yield_from_passes_everything_through():
    seen = []

    def inner():
        try:
            seen.append((yield 1))
            yield 2
        except KeyError:
            return "caught"
        finally:
            seen.append("inner")

    def outer():
        try:
            yield (yield from inner())
            yield from "ab"
        finally:
            seen.append("outer")

    g = outer()
    same([next(g), g.send("sent"), g.throw(KeyError), *g], [1, 2, "caught", "a", "b"])
    g = outer()
    next(g)
    g.close()
    same(seen, ["sent", "inner", "outer", "inner", "outer"])


def test_recursive_generators():
    def walk(tree):
        for item in tree:
            yield from walk(item) if isinstance(item, list) else [item]

    same(list(walk([1, [2, [], [3, [4]]], 5])), [1, 2, 3, 4, 5])


def test_stop_iteration_does_not_escape():
    def leaky():
        yield next(iter([]))

    def first(items):
        return next(iter(items))

    raises(RuntimeError, lambda: list(leaky()), "generator raised StopIteration")
    raises(RuntimeError, lambda: sum(next(iter(x)) for x in [[1], []]))
    raises(RuntimeError, lambda: any(first(x) for x in [[]]))
    raises(StopIteration, lambda: [next(iter(x)) for x in [[1], []]])
    same(list(map(next, [iter([1]), iter([]), iter([2])])), [1])


def test_a_running_generator_cannot_be_entered():
    g = (next(g) for _ in "a")
    raises(ValueError, lambda: next(g), "generator already executing")


def test_a_loop_leaves_the_rest_of_its_iterator():
    items = iter(range(9))
    for n in items:
        if n == 1:
            break
    same(list(zip(items, items)), [(2, 3), (4, 5), (6, 7)])
    same(list(items), [])


def test_builtins_take_lazy_arguments():
    def lazy(items):
        return (item for item in items)

    same("-".join(lazy("ab")), "a-b")
    same((dict(lazy([lazy("kv")])), sorted(lazy("ba")), tuple(lazy("a"))), ({"k": "v"}, ["a", "b"], ("a",)))
    same((Counter(lazy("aa")), math.prod(lazy([2, 3])), bytes(lazy([97]))), (Counter(a=2), 6, b"a"))
    same(sorted({1}.union(lazy([2]), lazy([3]))), [1, 2, 3])
    same(math.dist(lazy([0, 0]), lazy([3, 4])), 5.0)
    items, table = [1], {}
    items += lazy([2])
    items[:1] = lazy([0])
    table |= lazy(["ab"])
    same((items, table, list({1: 2}.keys() - lazy([3]))), ([0, 2], {"a": "b"}, [1]))
    raises(ValueError, lambda: list(zip("a", "ab", strict=True)), "zip() argument 2 is longer than argument 1")


def test_generators_keep_their_variables_while_others_come_and_go():
    def count_from(start):
        label, step = f"from {start}", [1]
        while True:
            yield label, start
            start += step[0]

    def outer():
        kept = [count_from(n) for n in range(700)][::100]
        for _ in range(2):
            yield [next(counter) for counter in kept]

    first, second = outer()
    same(first, [(f"from {n}", n) for n in range(0, 700, 100)])
    same(second, [(f"from {n}", n + 1) for n in range(0, 700, 100)])


def test_an_item_passes_through_a_chain_of_yield_from():
    def down(depth):
        below = (yield from down(depth - 1)) if depth else 0
        yield depth, below
        return below + depth

    same([pair for pair in down(3)], [(0, 0), (1, 0), (2, 1), (3, 3)])
    same({depth: below for depth, below in down(2)}, {0: 0, 1: 0, 2: 1})


def test_stop_iteration_ends_a_map_or_filter_wherever_it_runs():
    def numbers():
        return [iter([1]), iter([2]), iter([]), iter([3])]

    same(list(map(next, numbers())), [1, 2])
    same(sum(n for n in map(next, numbers())), 3)
    same(len(list(filter(lambda items: next(items), numbers()))), 2)
    seen = []
    for index, n in enumerate(map(lambda items: next(items), numbers()), start=5):
        seen.append((index, n))
    else:
        seen.append("ended")
    same(seen, [(5, 1), (6, 2), "ended"])
    raises(ValueError, lambda: list(map(int, ["1", "x"])))


def test_map_and_filter_in_a_loop_are_lazy_and_keep_their_function():
    seen, change = [], abs
    for n in map(change, map(lambda n: seen.append(n) or -n, naturals())):
        change = str
        if n == 2:
            break
    same(seen, [0, 1, 2])
    same([pair for pair in enumerate(filter(lambda n: n % 2, range(5)))], [(0, 1), (1, 3)])
    same([(at, n) for at, n in enumerate(filter(lambda n: n % 2, range(5)))], [(0, 1), (1, 3)])
    assert any(map(lambda n: n > 3, naturals())) and not all(map(bool, naturals()))
    same((next(map(str, []), None), max(map(len, []), default=0), "-".join(map(str, (1, 2)))), (None, 0, "1-2"))


def test_extend_adds_each_item_as_it_comes():
    unique = []
    same(unique.extend(n for n in [1, 2, 1, 3] if n not in unique), None)
    same(unique, [1, 2, 3])
    raises(AttributeError, lambda: hidden(set()).extend(n for n in unique), "'set' object has no attribute 'extend'")


def test_zip_and_enumerate_stay_ended():
    items = [1]
    counted, zipped = enumerate(items), zip(items, "ab", {5: 0, 6: 0})
    same((list(counted), list(zipped)), ([(0, 1)], [(1, "a", 5)]))
    items.append(2)
    same((list(counted), list(zipped)), ([], []))


def test_yield_from_a_list_sees_it_grow():
    def each(items):
        yield (yield from items)

    items, seen = [(1, 2)], []
    for pair in each(items):
        seen.append(pair)
        items.extend([(3, 4)][: 2 - len(items)])
    same((seen, list(each([5]))), ([(1, 2), (3, 4), None], [5, None]))
