# What docs/language.md lists as different from CPython.


def test_sets_keep_their_order():
    members = {3, "b", 1, "a"}
    same((list(members | {0}), members.pop()), ([3, "b", 1, "a", 0], 3))


def test_no_repr_has_an_address():
    class Box:
        pass

    same([repr(x) for x in (Box(), same, (n for n in ""), iter([]))], ["<__main__.Box object>", "<function same>", "<generator object>", "<iterator object>"])


def test_no_string_has_a_lone_surrogate():
    raises(ValueError, lambda: chr(hidden(0xD800)))
    same(json.loads('"\\ud800"'), "\ufffd")


def test_ranges_and_integers_have_a_size():
    raises(OverflowError, lambda: range(2**63), "the bounds of a range must fit in 64 bits")
    raises(OverflowError, lambda: 1 << 2**22, "the result would pass the limit of 4194304 bits for one integer")


def test_there_are_no_complex_numbers():
    raises(ValueError, lambda: hidden(-8) ** 0.5)


def test_a_dropped_generator_is_not_closed():
    seen = []

    def guarded():
        try:
            yield
        finally:
            seen.append("closed")

    next(guarded())
    same(seen, [])


def test_renaming_keys_while_iterating_raises():
    table = {"a": 1, "b": 2}

    def rename():
        for key in table:
            table[key.upper()] = table.pop(key)

    raises(RuntimeError, rename, "dictionary keys changed during iteration")


def test_numbers_have_no_identity():
    assert float("nan") in [float("nan")] and hidden(10**9) is hidden(10**9)


def test_types_and_flags_are_plain_values():
    same((int | None, list[str], re.I | re.M), ((int, type(None)), list, 10))


def test_what_raises_instead():
    raises(TypeError, lambda: "%(k)s" % defaultdict(str), "% cannot add the key 'k' to a defaultdict; use str.format_map()")
    raises(TypeError, lambda: hidden(b"%d") % 1)
    raises(TypeError, lambda: re.match(hidden(b"a"), hidden(b"a")))
    raises(re.error, lambda: re.compile(hidden(r"\N{DASH}")))
