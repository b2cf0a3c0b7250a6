def test_f_strings():
    name, width, value = "é", 6, 1234.5
    same(f"{name!r:>{width}}|{value:,.2f}|{{}}|{name=}|{width + 1 = :03}", "   'é'|1,234.50|{}|name='é'|width + 1 = 007")
    same(f"{name!a}" "-" rf"\n{[n for n in range(2)]}", "'\\xe9'-\\n[0, 1]")


def test_floats_print_their_shortest_form():
    numbers = [0.1 + 0.2, 1e16, 1e-5, 1.5e-5, 0.0001, 2.0**-25, -0.0, 5e-324]
    same(" ".join(map(str, numbers)), "0.30000000000000004 1e+16 1e-05 1.5e-05 0.0001 2.9802322387695312e-08 -0.0 5e-324")
    same([round(2.5), round(2.675, 2), round(1250, -2)], [2, 2.67, 1200])


def test_big_integers():
    same([2**64 // -3, -(2**63) - 1, 0 / 2**64, 0 / -(2**64), 10**400 / 10**399], [-6148914691236517206, -9223372036854775809, 0.0, -0.0, 10.0])
    raises(ValueError, lambda: str(10**4300))
    same("%.21d %d" % (-1e19, -0.5), "-010000000000000000000 0")


def test_bytes():
    data = "é, b".encode()
    same((data[0], data[-1:], len(data), data.decode("utf-8"), b"-".join([b"a", b"b"])), (195, b"b", 5, "é, b", b"a-b"))
    same((data.upper().split(b", "), b"\x1c\x85 a".split(), b"a\x0cb\nc".splitlines()), ([b"\xc3\xa9", b"B"], [b"\x1c\x85", b"a"], [b"a\x0cb", b"c"]))


def test_json_errors_say_where():
    error = raises(json.JSONDecodeError, lambda: json.loads('{"é": 1,\n  x}'))
    same((error.lineno, error.colno, error.pos, isinstance(error, ValueError)), (2, 3, 11, True))


def test_a_script_can_make_the_errors_of_modules():
    error = json.JSONDecodeError("No object", "é\nab", 3)
    same((str(error), error.msg, error.doc), ("No object: line 2 column 2 (char 3)", "No object", "é\nab"))
    same((re.error("bad").msg, str(re.error("bad", "ab", 1)), str(IOError(2, "gone"))), ("bad", "bad at position 1", "[Errno 2] gone"))


def test_match_objects():
    found = re.compile(r"(?P<key>\w+)=(\d+)?(x)?").search("日本 né=12;", 1)
    same((found[0], found["key"], found.group(2, "key"), found.groups("-")), ("né=12", "né", ("12", "né"), ("né", "12", "-")))
    same((found.span(), found.start(2), found.end(3), found.pos, found.endpos), ((3, 8), 6, -1, 1, 9))
    same((found.lastindex, found.lastgroup, found.re.groups, dict(found.re.groupindex)), (2, None, 3, {"key": 1}))
    same((found.expand(r"\2:\g<key>"), repr(found)), ("12:né", "<re.Match object; span=(3, 8), match='né=12'>"))
    raises(IndexError, lambda: found.group(4), "no such group")
    assert isinstance(found, re.Match) and isinstance(found.re, re.Pattern)


def test_patterns():
    pattern = re.compile("(?i)a", re.M)
    same((repr(pattern), pattern.flags, pattern.pattern), ("re.compile('(?i)a', re.IGNORECASE|re.MULTILINE)", 42, "(?i)a"))
    assert re.compile(pattern) == pattern and re.match(pattern, "A") and re.fullmatch(re.escape("a.b*"), "a.b*")
    error = raises(re.error, lambda: re.compile(hidden("é\n(")), "missing ), unterminated subpattern at position 2 (line 2, column 1)")
    same((error.msg, error.pos), ("missing ), unterminated subpattern", 2))


def test_empty_matches():
    same((re.sub("x*", "-", "axb"), re.split(r"\b", "a b"), re.findall("|a", "a")), ("-a--b-", ["", "a", " ", "b", ""], ["", "a", ""]))
    same([re.match(pattern, "aab").span(1) for pattern in ("(a*)+", "(a|)*", "(a*?)*b")], [(2, 2)] * 3)


def test_usual_patterns():
    answer = "Sure:\n```json\n{\"a\": 1}\n```\n- one\n- two\n"
    same(re.search(r"```(?:json)?\s*(.*?)```", answer, re.S)[1], '{"a": 1}\n')
    same(re.findall(r"^- (.+)$", answer, flags=re.MULTILINE), ["one", "two"])
    same(re.split(r"(?<=[.!?])\s+", "A. B! C"), ["A.", "B!", "C"])
    same(re.findall(r"""(?x) (["']) (.*?) \1  # quoted""", "'a\"' \"b\""), [("'", 'a"'), ('"', "b")])
    same((bool(re.match("a$", "a\n")), bool(re.match(r"a\Z", "a\n"))), (True, False))


def test_a_replacement_function_may_use_patterns_itself():
    def shout(found):
        return re.sub("[aeiou]", lambda vowel: vowel[0].upper() * 2, found[0])

    same(re.subn(r"\w+", shout, "é one " + "two"), ("é OOnEE twOO", 3))
    first, second = re.finditer(r"\d", "1" + "23"), re.finditer(r"\d", "45")
    same([a[0] + b[0] for a, b in zip(first, second)], ["14", "25"])


def test_text_is_searched_and_cut_at_every_distance_from_a_block():
    for length in range(0, 50, 3):
        for filler in ("x", "é", "x日"):
            start = (filler * length)[:length]
            text = start + "→ Äb,\u2003c\r\nd\u2028"
            letters = list(text)
            same((len(text), text.find("→ Ä"), text.count(","), text.count("\r\n")), (length + 11, length, 1, 1))
            same([text[at] for at in range(len(letters))], letters)
            same((text[length + 2 : length + 4], text[True:2], text[-3:]), ("Äb", letters[1], "\nd\u2028"))
            same(text.split(), [start + "→", "Äb,", "c", "d"])
            same(text.split(None, 2), [start + "→", "Äb,", "c\r\nd\u2028"])
            same((text.split(",")[0], text.split("→ ", 1)[0]), (start + "→ Äb", start))
            same([len(line) for line in text.splitlines()], [length + 7, 1])
            same([len(line) for line in text.splitlines(True)], [length + 9, 2])
            same((text.lower()[length:][:4], (start + "Q→").lower()), ("→ äb", start + "q→"))
            same(text.replace("Äb", "").replace("\r\n", "", 0), start + "→ ,\u2003c\r\nd\u2028")
