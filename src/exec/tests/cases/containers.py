def test_equal_keys_are_one_key():
    same({1: "a", 1.0: "b", True: "c", 2**64: "d", 2.0**64: "e", (0, 1): "f", (0.0, True): "g"}, {1: "c", 2**64: "e", (0, 1): "g"})
    assert {frozenset([1, 2]): 1}[frozenset([2.0, 1])] and {1} in {frozenset([1])}


def test_a_list_may_change_while_it_is_iterated():
    items = [1, 2, 3, 4]
    for item in items:
        items.remove(item)
    same(items, [2, 4])
    for item in items:
        if item < 6:
            items.append(item + 3)
    same(items, [2, 4, 5, 7, 8])


def test_a_dict_or_set_may_not_change_size_while_it_is_iterated():
    table, members = {"a": 1, "b": 2}, {1, 2}
    for key in table:
        table[key] += 1
    raises(RuntimeError, lambda: [table.pop(key) for key in table], "dictionary changed size during iteration")
    raises(RuntimeError, lambda: [members.add(n + 9) for n in members], "Set changed size during iteration")


def test_an_exhausted_iterator_stays_so():
    items = [1]
    iterator = iter(items)
    same(list(iterator), [1])
    items.append(2)
    same(list(iterator), [])


def test_views_are_live():
    table = {"a": 1}
    keys, values, items = table.keys(), table.values(), table.items()
    table["b"] = 2
    same((list(keys), len(values), ("b", 2) in items, keys & ["b"]), (["a", "b"], 2, True, {"b"}))
    assert keys == {"a", "b"} and items >= {("a", 1)}
    same(repr(items), "dict_items([('a', 1), ('b', 2)])")


def test_augmented_assignment_changes_only_what_is_mutable():
    items = alias = [1]
    pair = other = (1,)
    text = copy = "a" * 300
    items += "a"
    items *= 2
    pair += (2,)
    text += "b"
    copy += "c"
    same((alias, other, text[-2:], copy[-2:]), ([1, "a", 1, "a"], (1,), "ab", "ac"))


def test_repeats_share_their_items():
    rows = [[]] * 2
    rows[0].append(1)
    same(rows, [[1], [1]])


def test_values_that_hold_themselves():
    items, table = [1], {}
    items.append(items)
    table["self"] = table
    same((repr(items), str(table), items == items), ("[1, [...]]", "{'self': {...}}", True))
    raises(ValueError, lambda: json.dumps(items), "Circular reference detected")


def test_sorting():
    words = ["bb", "a", "cc", "d"]
    same((sorted(words, key=len), sorted(words, key=len, reverse=True)), (["a", "d", "bb", "cc"], ["bb", "cc", "a", "d"]))
    raises(TypeError, lambda: sorted([1, hidden("a")]), "'<' not supported between instances of 'str' and 'int'")
    raises(ValueError, lambda: words.sort(key=lambda word: words.append(word) or word), "list modified during sort")
    numbers = [3, 1, 0]
    raises(ZeroDivisionError, lambda: numbers.sort(key=lambda n: 1 / n))
    same(numbers, [3, 1, 0])


def test_counter_and_defaultdict():
    counts = Counter("abracadabra")
    counts["z"] += 1
    same((counts.most_common(2), counts["absent"], "absent" in counts), ([("a", 5), ("b", 2)], 0, False))
    tree = defaultdict(lambda: defaultdict(int))
    tree["a"]["b"] += 1
    same((json.dumps(tree), tree.get("c"), isinstance(tree, dict)), ('{"a": {"b": 1}}', None, True))
    same("{a}{b}".format_map(defaultdict(lambda: "?", a=1)), "1?")
    tree.default_factory = None
    raises(KeyError, lambda: tree["c"])


def test_a_dict_of_zipped_keys_and_values():
    keys, values = iter("abca"), iter(range(3))
    same((dict(zip(keys, values)), list(keys)), ({"a": 0, "b": 1, "c": 2}, []))
    found = ["x", "y", "x"]
    found = dict(zip(found, (n * n for n in range(9))))
    same(found, {"x": 4, "y": 1})
    raises(TypeError, lambda: dict(zip(hidden([[]]), [1])), "unhashable type: 'list'")
    raises(TypeError, lambda: dict(zip([], hidden(1))), "'int' object is not iterable")


def test_keys_whose_hashes_are_equal():
    for count in (3, 40):
        keys = [lambda: 0 for _ in range(count)]
        table = dict(zip(keys, range(count)))
        del table[keys[0]]
        same([table.get(key) for key in keys], [None, *range(1, count)])


def test_a_literal_key_is_found_in_dicts_of_every_shape():
    shapes = [{"a": 1, "b": 2}, {"b": 3}, json.loads('{"c": 0, "a": 4, "b": 5}'), {str(n): n for n in range(20)} | {"b": 6}]
    for shape in shapes:
        shape["b"] += 10
    del shapes[0]["a"]
    same([shape["b"] for shape in shapes], [12, 13, 15, 16])
    raises(KeyError, lambda: [shape["a"] for shape in (shapes[2], hidden(shapes[0]))])


def test_keys_that_begin_alike_are_sorted_by_the_rest():
    keys = [(n % 2 / 3, "a long shared start " + "xy"[n % 3 % 2] * 20 + str(n % 5), n % 7) for n in range(90)]
    for reverse in (False, True):
        order = sorted(range(90), key=lambda at: keys[at], reverse=reverse)
        for a, b in zip(order, order[1:]):
            assert a < b if keys[a] == keys[b] else (keys[a] > keys[b]) == reverse


def test_a_literal_key_is_asked_for_in_any_container():
    for container in ({"a": 1}, {"b": 0, "ab"[0]: 1}, Counter("a"), {"a"}, ["a"], "cab", iter("a")):
        assert "a" in container
        assert "z" not in container
    tables = [{"a": 1}, {"b": 2}, {"b": 0, "a": 3}, defaultdict(int)]
    same([(table.get("a"), table.get("a", 9)) for table in tables], [(1, 1), (None, 9), (3, 3), (None, 9)])


def test_a_key_that_was_just_found_is_looked_for_anew():
    first, second, key = {"ab": 1, "c": 2}, {"c": 3, "xab"[1:]: 4}, "abc"[:2]
    same((first[key], second[key], first.pop(key), key in first, second[key]), (1, 4, 1, False, 4))
    first[key] = 5
    same(first, {"c": 2, "ab": 5})
