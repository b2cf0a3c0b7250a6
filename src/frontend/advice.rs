//! What to write instead of the modules and builtins that a script does not have.

pub(super) const PLAIN_CLASSES: &str =
    "a class may extend only an exception; share code through functions, and keep records in dicts";

pub(super) const DOUBLE_THE_BRACE: &str = "write `{{` and `}}` for braces that are only text, as in JSON";

pub(super) struct ImportAdvice {
    /// The script means the same without this import.
    pub is_bound: bool,
    pub help: String,
}

/// For `import imported as name`, or `from module import imported as name`.
pub(super) fn for_import(module: Option<&str>, imported: &str, name: &str) -> ImportAdvice {
    let (is_bound, help) = match (module, imported) {
        (None, "json" | "re" | "math") | (Some("collections"), "Counter" | "defaultdict") => {
            (name == imported, format!("remove the import: `{imported}` is bound already"))
        }
        (Some("__future__" | "typing"), _) | (None, "typing") => {
            (true, "remove the import: annotations are never evaluated, so their names need none".into())
        }
        (Some(module @ ("json" | "re" | "math")), _) => {
            (false, format!("write `{module}.{imported}`: `{module}` is bound already"))
        }
        _ => {
            let known = module.and_then(|module| for_name(imported).or(for_name(module.split('.').next()?)));
            let general = "only `json`, `re`, `math`, `Counter` and `defaultdict` are bound; leave other work to an agent";
            (false, known.or(for_name(imported)).unwrap_or(general).into())
        }
    };
    ImportAdvice { is_bound, help }
}

/// For a name that nothing binds.
pub(super) fn for_name(name: &str) -> Option<&'static str> {
    Some(match name {
        "__name__" => "remove the `if __name__ == \"__main__\":` block: the run calls `main()` by itself",
        "asyncio" | "gather" | "threading" | "multiprocessing" | "concurrent" => {
            "run calls together with `await parallel([...])`, and drop `asyncio.run(main())`: the run calls `main()`"
        }
        "eval" | "exec" | "compile" | "__import__" | "importlib" | "ast" => {
            "a script cannot run text as code; read data with `json.loads`, or give the agent a schema"
        }
        "open" | "os" | "pathlib" | "Path" | "glob" | "shutil" | "io" | "tempfile" | "__file__" => {
            "a script has no files; ask an agent to read or list them, and save data with `publish(name, data)`"
        }
        "subprocess" | "run" | "sh" | "bash" | "system" | "popen" | "run_command" | "run_shell"
        | "execute" => {
            "run a command with `await shell([\"git\", \"status\"])`, and an agent with `await agent(prompt)`"
        }
        "budget" | "cost" | "spent" | "usage" | "tokens" => {
            "a script cannot see what was spent; cap it with `--max-cost` or `--max-tokens`, and size a fan-out by `MAX_AGENTS`"
        }
        "input" | "confirm" | "ask_user" | "approve" => {
            "ask a person with `await ask(question, choices=[...])`; take input as `args`, or as parameters of `main`"
        }
        "requests" | "urllib" | "httpx" | "http" | "aiohttp" | "socket" => {
            "a script has no network; ask an agent with the `researcher` profile to fetch it"
        }
        "getattr" | "setattr" | "hasattr" | "delattr" | "vars" | "dir" => {
            "write the attribute out, test with `isinstance`, or keep the fields in a dict and use `d.get(key)`"
        }
        "globals" | "locals" | "__builtins__" | "builtins" | "inspect" => {
            "keep the values in a dict of your own"
        }
        "sys" | "argparse" | "argv" | "params" => {
            "the script's input is the string `args`, and the parameters of `main`"
        }
        "exit" | "quit" | "SystemExit" => {
            "return from `main()`; call `fail(reason)` first for an exit code other than 0"
        }
        "id" | "hash" | "hashlib" => {
            "it would differ between runs or is not bound; use the value itself as the key, or `is` to compare"
        }
        "random" | "secrets" | "uuid" => {
            "a script must behave the same on resume; use an index, as from `enumerate`, or pass a choice in `args`"
        }
        "time" | "datetime" | "date" | "sleep" | "calendar" => {
            "a script has no clock, so that it behaves the same on resume; pass a date in `args`, or set `timeout` on an agent"
        }
        "itertools" | "chain" | "product" | "combinations" | "islice" | "batched" | "groupby" => {
            "write a comprehension, such as `[x for group in groups for x in group]` or `[xs[i:i + n] for i in range(0, len(xs), n)]`"
        }
        "functools" | "partial" | "reduce" | "operator" | "itemgetter" => {
            "write a lambda, such as `lambda f=f: review(f)`, or a `for` loop"
        }
        "collections" => "write `Counter` or `defaultdict` by itself; both are bound",
        "OrderedDict" => "write `dict`, which keeps its order",
        "deque" => "write a list, with `append` and `pop(0)`",
        "dataclass" | "dataclasses" | "namedtuple" | "NamedTuple" | "TypedDict" | "pydantic"
        | "BaseModel" => {
            "keep records in dicts, or write a plain class with `__init__`; a schema is a JSON Schema dict"
        }
        "enum" | "Enum" => "use strings",
        "typing" | "cast" | "TypeVar" | "Any" | "Optional" | "Union" | "List" | "Dict" | "Literal"
        | "Callable" => "remove it: annotations are never evaluated, so their names need no import",
        "statistics" | "numpy" | "pandas" => "compute it with `sum`, `len`, `sorted` and `math`",
        "textwrap" | "string" => "use string methods, such as `splitlines`, `strip` and `join`",
        "copy" | "deepcopy" => {
            "write `dict(d)` or `list(xs)`, or `json.loads(json.dumps(x))` for a deep copy"
        }
        "heapq" | "bisect" => "use `sorted`, `min` or `max` with a `key`",
        "logging" | "pprint" | "traceback" | "warnings" | "console" | "breakpoint" | "logger" => {
            "write `log(message)`"
        }
        "complex" | "cmath" => "keep the two parts in a pair of floats",
        "bytearray" | "memoryview" => "use `bytes`, or a list of integers",
        "CancelledError" => "remove the handler: a cancellation ends the run, and nothing catches it",
        "NotImplemented" => "raise `NotImplementedError`",
        "true" => "write `True`",
        "false" => "write `False`",
        "null" | "nil" | "undefined" => "write `None`",
        "JSON" => "write `json.loads` or `json.dumps`",
        "task" | "subagent" | "spawn" | "llm" => "start a subagent with `await agent(prompt, opts)`",
        _ => return None,
    })
}
