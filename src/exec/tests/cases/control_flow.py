def test_loops_with_else():
    def find(items, wanted):
        for index, item in enumerate(items):
            if item == wanted:
                break
        else:
            return "absent"
        return index

    same([find("ab", "b"), find("ab", "c"), find("", "c")], [1, "absent", "absent"])
    n = 0
    while n < 3:
        n += 1
        continue
    else:
        n *= 10
    same(n, 30)


def test_assigning_the_loop_variable_does_not_steer_the_loop():
    seen, end = [], 3
    for n in range(end):
        seen.append(n)
        n, end = 10, 0
    same((seen, n), ([0, 1, 2], 10))


def test_finally_runs_on_every_way_out():
    seen = []

    def leave(how):
        for _ in "ab":
            try:
                if how == "break":
                    break
                if how == "continue":
                    continue
                if how == "raise":
                    raise KeyError(how)
                return how
            finally:
                seen.append(how)

    same([leave("break"), leave("continue"), leave("return")], [None, None, "return"])
    raises(KeyError, lambda: leave("raise"))
    same(seen, ["break", "continue", "continue", "return", "raise"])


def test_finally_can_override():
    def swallow():
        try:
            raise KeyError
        finally:
            return "finally"

    def keep():
        value = 1
        try:
            return value
        finally:
            value = 2

    same([swallow(), keep()], ["finally", 1])


def test_handlers_match_in_order_and_by_base():
    def classify(error):
        try:
            if error:
                raise error
        except (KeyError, ZeroDivisionError):
            return "first"
        except LookupError:
            return "lookup"
        except:
            return "other"
        else:
            return "none"

    same([classify(e) for e in (KeyError, IndexError(1), ValueError, 5, None)], ["first", "lookup", "other", "other", "none"])


def test_bare_raise_takes_the_exception_being_handled():
    def again():
        raise

    def outer():
        try:
            raise KeyError("outer")
        except KeyError:
            try:
                raise ValueError("inner")
            except ValueError:
                pass
            again()

    raises(KeyError, outer, "'outer'")
    raises(RuntimeError, again, "No active exception to reraise")


def test_the_name_of_an_exception_ends_with_its_handler():
    def read(fails):
        error = None
        try:
            assert not fails
        except AssertionError as error:
            pass
        return error

    raises(UnboundLocalError, lambda: read(True))


def test_raise_from_and_assert():
    def wrap():
        try:
            hidden({})["k"]
        except KeyError as error:
            raise ValueError("bad", 2) from error

    def check(value):
        assert value, ["why"]

    same(raises(ValueError, wrap, "('bad', 2)").args, ("bad", 2))
    same(raises(AssertionError, lambda: check(0)), AssertionError(["why"]))


def test_common_messages():
    for kind, function, message in [
        (KeyError, lambda: hidden({})["name"], "'name'"),
        (IndexError, lambda: hidden([])[0], "list index out of range"),
        (TypeError, lambda: hidden(None)["a"], "'NoneType' object is not subscriptable"),
        (TypeError, lambda: hidden("s")["a"], "string indices must be integers, not 'str'"),
        (TypeError, lambda: "a" + hidden(1), 'can only concatenate str (not "int") to str'),
        (TypeError, lambda: hidden(1) + "a", "unsupported operand type(s) for +: 'int' and 'str'"),
        (TypeError, lambda: hidden(None) < 1, "'<' not supported between instances of 'NoneType' and 'int'"),
        (TypeError, lambda: len(hidden(None)), "object of type 'NoneType' has no len()"),
        (TypeError, lambda: {hidden([]): 1}, "unhashable type: 'list'"),
        (TypeError, lambda: ",".join(hidden([1])), "sequence item 0: expected str instance, int found"),
        (AttributeError, lambda: hidden(None).get("a"), "'NoneType' object has no attribute 'get'"),
        (ValueError, lambda: int(hidden("1.5")), "invalid literal for int() with base 10: '1.5'"),
        (ValueError, lambda: max(hidden([])), "max() iterable argument is empty"),
        (ZeroDivisionError, lambda: 1 / hidden(0), "division by zero"),
        (ZeroDivisionError, lambda: 1.0 % hidden(0), "float modulo"),
    ]:
        raises(kind, function, message)


def test_short_circuits_and_chains():
    seen = []

    def note(value):
        seen.append(value)
        return value

    same([note(0) and note(1), note("") or note("b"), note(1) < note(3) < note(2) < note(9)], [0, "b", False])
    same(seen, [0, "", "b", 1, 3, 2])


def test_comprehensions():
    x = "outer"
    same([(x, y) for x in range(3) if x for y in range(x) if y != 1], [(1, 0), (2, 0)])
    same((x, [x for x in x[:2]]), ("outer", ["o", "u"]))
    same({key: [last := n for n in range(size)] for key, size in [("a", 2)]}, {"a": [0, 1]})
    same((last, {n % 2 for n in range(5)}), (1, {0, 1}))


def test_del():
    items, table = list(range(6)), {"a": 1, "b": 2}
    del items[0], items[::2], table["a"]
    same((items, table), ([2, 4], {"b": 2}))


def test_ranges_with_a_literal_step():
    same([i for i in range(5, -1, -2)], [5, 3, 1])
    same([i for i in range(0, 7, 3)], [0, 3, 6])
    same([i for i in range(0, 7, -1)] + [i for i in range(7, 0, 2)], [])
    top = 2**63 - 1
    same([top - i for i in range(top - 5, top, 4)], [5, 1])
    same([i + top for i in range(-top + 5, -top - 1, -4)], [5, 1])
    same([(n, i) for n, i in enumerate(range(4, 0, -2))], [(0, 4), (1, 2)])
    raises(TypeError, lambda: [a for a, b in range(hidden(3))], "cannot unpack non-iterable int object")


def test_a_conditional_return_leaves_through_finally():
    seen = []

    def choose(flag):
        try:
            return (seen.append("a") or 1) if flag else (seen.append("b") or 2)
        finally:
            seen.append("left")

    same([choose(True), choose(False)], [1, 2])
    same(seen, ["a", "left", "b", "left"])


def test_constant_sets_and_arithmetic():
    same([value in {1, "a", None} for value in (1.0, True, "a", None, 2)], [True, True, True, True, False])
    same({1} not in {1, 2}, True)
    raises(TypeError, lambda: hidden([]) in {1, 2})
    same([10**9 + 7, 2**63, -2 * 3 - 1, 2**-1, 0**0], [1000000007, 9223372036854775808, -7, 0.5, 1])
