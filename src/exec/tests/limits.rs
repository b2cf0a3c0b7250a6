//! No script hangs, crashes or exhausts the process. Time is counted in polls, so no test has a clock.

use crate::exec::StopReason;

use super::script::{Limits, PLAIN, Run, run_main};

const SMALL: Limits = Limits { memory: 4 << 20, polls: 2000, ..PLAIN };
const BRIEF: Limits = Limits { polls: 8, ..PLAIN };

/// Each line of the table is a script, with ` // ` between its own lines.
fn check_each(table: &str, check: impl Fn(&str) -> Result<(), String>) {
    let scripts = table.lines().map(str::trim).filter(|line| !line.is_empty());
    let complain =
        |script: &str| Some(format!("{script}\n  {}", check(&script.replace(" // ", "\n")).err()?));
    let complaints = Vec::from_iter(scripts.filter_map(complain));
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

/// Every script must stop on its last line, for this reason.
fn all_stop(limits: Limits, reason: StopReason, table: &str) {
    check_each(table, |script| match run_main(script, limits).result {
        Err(stop) if stop.reason == reason && stop.line as usize == script.lines().count() + 1 => Ok(()),
        other => Err(format!("{other:?}")),
    });
}

fn all_end_with(limits: Limits, expected: &str, table: &str) {
    check_each(table, |script| match run_main(script, limits).outcome() {
        outcome if outcome.ends_with(expected) => Ok(()),
        outcome => Err(outcome.chars().take(200).collect()),
    });
}

#[test]
fn what_is_too_large_is_refused_before_it_is_made() {
    let table = r#"
        "a" * 10**12
        [0] * 10**12
        b"a" * 10**12
        bytes(10**12)
        "a".center(10**12)
        b"a".zfill(10**12)
        "\t".expandtabs(10**9)
        f"{1:{10**11}}"
        f"{1.0:.{2 * 10**9}f}"
        f"{1:0{3 * 10**6},}"
        "%*d" % (10**11, 1)
        "%.*d" % (3 * 10**6, 1)
        (1).to_bytes(10**12)
        list(range(10**12))
        sorted(range(10**8))
        list(Counter(a=10**15).elements())
        json.dumps([[1]], indent=10**10)
        re.compile("a" * 10**6)"#;
    all_stop(Limits { polls: 60, ..SMALL }, StopReason::OutOfMemory, table);
}

#[test]
fn what_keeps_growing_is_stopped() {
    let table = r#"
        x = "a" // while True: x += x
        x = [] // while True: x.append([x])
        x = {} // while True: x[len(x)] = KeyError(1)
        x = [] // while True: x.append((y for y in x))
        a = 2**400000 // [a + i for i in range(10**6)]
        list(iter(int, 1))
        dict.fromkeys(range(10**12))
        ("a" * 10**4).replace("", "b" * 10**4)
        ("," * 10**6).split(",")
        ("{0}" * 10**4).format("a" * 10**4)
        json.loads("[" + "[]," * 10**6 + "1]")
        a = "a" * 999 // for _ in range(200): a = [a, a] // repr(a)
        a = "a" * 999 // for _ in range(200): a = [a, a] // json.dumps(a)
        a = "a" * 999 // for _ in range(200): a = [a, a] // log(a)
        re.match("(a|ab)*c", "a" * 10**6)
        re.match("(?:){4000000000}", "")
        re.findall("()" * 100, "a" * 10**6)
        re.sub("", "b" * 10**4, "a" * 10**4)
        s = "b" * 10**6 + "a" // f = lambda m: re.sub("a", f, s); f(0)
        d = defaultdict(lambda: "{y}{x}".format_map(d), y="a" * 10**6); d[0]
        def f(): return parallel([f] * 100) // await f()"#;
    check_each(table, |script| match run_main(script, SMALL).result {
        Err(stop) if stop.reason == StopReason::OutOfMemory && stop.line > 1 => Ok(()),
        other => Err(format!("{other:?}")),
    });
}

#[test]
fn what_takes_too_long_is_stopped() {
    let table = r#"
        while args: pass
        sum(range(10**15))
        math.fsum(range(10**15))
        5 in iter(int, 1)
        next(filter(None, iter(int, 1)))
        math.factorial(10**9)
        math.prod(range(1, 10**9))
        pow(3, 2**100000, 7**3000)
        a = b = [1] // for _ in range(200): a, b = [a, a], [b, b] // a == b
        a = (1,) // for _ in range(200): a = (a, a) // {a}
        a = (int,) // for _ in range(200): a = (a, a) // isinstance("", a)
        a = iter(int, 1) // for _ in range(100): a = zip(a, a) // next(a)
        re.match("(a+)+b", "a" * 100)
        re.search("(?=[ab]*[^ab])a", "a" * 10**5)
        re.search("a.*b.*c", "ab" * 10**4)
        re.search(r"(?i)(é*)\1x", "é" * 10**4)"#;
    all_stop(BRIEF, StopReason::Interrupted, table);
}

#[test]
fn a_stop_in_code_that_a_builtin_runs_names_that_line() {
    let endless = "def endless():\n    while args: pass\n    yield 1\n";
    for consumer in ["sum(endless())", "[].extend(endless())", "max([1], key=lambda _: list(endless()))"] {
        let stop =
            run_main(&format!("{endless}{}{consumer}", "a = [1, 2]\n".repeat(9)), BRIEF).result.unwrap_err();
        assert_eq!((stop.reason, stop.line), (StopReason::Interrupted, 3), "{consumer}");
    }
}

/// A loop around a builtin that forgot to pay would run for hours between two polls.
#[test]
fn builtins_pay_for_the_size_of_their_input() {
    let values = r#"s, e, b, n = "a" * 2**18, "é" * 2**17, b"a" * 2**18, 1 << 2**21"#;
    let table = r#"
        s.find("b")
        s.isalpha()
        e.isidentifier()
        e.casefold()
        float(s)
        json.loads(spaces)
        unclosed % {}
        format(1, zeros)
        b.upper()
        b"".find(b)
        b in b""
        abs(n)
        n.bit_count()
        [len(text) for text in many]
        re.search("b", s)"#;
    let polls = |work: &str, rounds: u32| {
        let more = r#"spaces, zeros, unclosed = " " * 2**18, "0" * 2**18, "%" + "(" * 2**18
many = ["é" * 2**12 + str(i) for i in range(20)]"#;
        let attempt = format!("    try: {work}\n    except ValueError: pass");
        run_main(
            &format!("{values}\n{more}\nfor _ in range({rounds}):\n{attempt}"),
            Limits { polls: 20, ..PLAIN },
        )
        .polls
    };
    let idle = polls("pass", 24);
    check_each(table, |work| if polls(work, 24) >= idle + 2 { Ok(()) } else { Err("is free".into()) });
}

#[test]
fn one_long_call_polls_on_its_way() {
    let table = r#"
        e = "Σ" * 2**18 // e.lower()
        e = "é" * 2**20 // e.upper()
        e = "é" * 2**20 // e.isalpha()
        e = "٩" * 2**20 // float(e)
        s = "a" * 2**18 // s.startswith((s[1:] + "b",) * 999)
        s = "a" * 2**18 // max([s[i:] for i in range(999)])
        s = "ab" * 2**17 // sorted([s[i:] for i in range(2000)])
        {(lambda: i) for i in range(3000)}"#;
    all_stop(BRIEF, StopReason::Interrupted, table);
}

#[test]
fn recursion_has_a_limit_wherever_it_goes() {
    let table = r#"
        f = lambda: f(); f()
        f = lambda x: sorted([1, 2], key=f); f(1)
        f = lambda x: list(map(f, [1])); f(1)
        f = lambda m: re.sub("a", f, "a"); f(1)
        f = lambda x: json.dumps({1}, default=f); f(1)
        def f(): yield from f() // list(f())
        async def f(): await f() // await f()
        d = defaultdict(lambda: d[len(d)]); d[0]
        class A: p = property(lambda self: self.p) // A().p
        a = [] // for _ in range(5000): a = [a] // repr(a)
        a = [] // for _ in range(5000): a = [a] // json.dumps(a)
        a = () // for _ in range(5000): a = (a,) // {a}
        a = b = () // for _ in range(5000): a, b = (a,), (b,) // a < b
        a = b = frozenset() // for _ in range(5000): a, b = frozenset([a]), frozenset([b]) // a == b
        a = KeyError() // for _ in range(5000): a = ValueError(a) // str(a)
        a = iter([1]) // for _ in range(5000): a = map(abs, a) // list(a)
        a = iter([1]) // for _ in range(5000): a = (x for x in a) // list(a)
        json.loads("[" * 10**5)"#;
    all_end_with(PLAIN, "(the limit is 1000 levels)", table);
}

#[test]
fn patterns_have_limits() {
    all_end_with(PLAIN, "nested more than 100 levels deep at position 100", r#"re.compile("(" * 10**5)"#);
    let nested = r#"assert re.match("(?:(?=" * 50 + "a" + "))?+" * 50, "a")"#;
    all_end_with(PLAIN, "the end", nested);
    let Run { result, .. } =
        run_main(r#"re.compile("a" * 2**20 + "a")"#, Limits { memory: 512 << 20, ..PLAIN });
    assert!(format!("{result:?}").contains("a pattern may have 1048576 bytes at most"));
}

#[test]
fn garbage_is_freed_even_in_cycles() {
    let table = r#"
        for _ in range(2000): x = [None] * 1000; x[0] = x
        for _ in range(2000): x = {"text": "a" * 10**4}; x["self"] = x
        class A: pass // for _ in range(2000): a = A(); a.big = [a] * 1000
        def f(): //  big = [0] * 1000 //  g = (big for _ in iter(lambda: g, 0)); next(g) // for _ in range(2000): f()
        a = 2**400000 // for _ in range(500): abs(a)
        math.prod(range(1, 5000))
        for i in range(300): re.compile("a." * 200 + str(i))
        a = [] // for _ in range(20000): a = [a]"#;
    all_end_with(Limits { polls: 100_000, ..SMALL }, "the end", table);
}

/// CPython takes quadratic time on the first two.
#[test]
fn usual_work_on_long_text_is_linear() {
    let table = r#"
        assert not re.search(r"\w+@", "é" * 10**5)
        assert not re.search(r"(.*)x", "a" * 10**5)
        assert len([m.start() for m in re.finditer("é", "aé" * 20000)]) == 20000
        assert round(5, -10**9) == 0"#;
    all_end_with(Limits { polls: 100, ..PLAIN }, "the end", table);
}
