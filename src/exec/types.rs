//! The built-in types and exceptions, and how they derive from each other.

macro_rules! types {
    (
        types { $($type:ident $type_name:literal $(: $type_base:ident)?,)* }
        exceptions { $($exception:ident: $exception_base:ident,)* }
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u64)]
        #[expect(clippy::enum_variant_names, reason = "`TypeError` is Python's name")]
        pub enum Type {
            $($type,)*
            $($exception,)*
        }

        impl Type {
            pub const ALL: &[Self] = &[$(Self::$type,)* $(Self::$exception,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$type => $type_name,)*
                    $(Self::$exception => stringify!($exception),)*
                }
            }

            pub const fn base(self) -> Option<Self> {
                match self {
                    $($(Self::$type => Some(Self::$type_base),)?)*
                    $(Self::$exception => Some(Self::$exception_base),)*
                    Self::Object => None,
                    _ => Some(Self::Object),
                }
            }

            /// How an exception type is declared to the checker.
            pub fn exception_declaration(self) -> Option<&'static str> {
                match self {
                    $(Self::$exception => Some(concat!(stringify!($exception), "(*args) -> BaseException")),)*
                    _ => None,
                }
            }
        }
    };
}

types! {
    types {
        Object "object",
        Meta "type",
        None "NoneType",
        Ellipsis "ellipsis",
        Int "int",
        Bool "bool": Int,
        Float "float",
        Str "str",
        Bytes "bytes",
        List "list",
        Tuple "tuple",
        Range "range",
        Slice "slice",
        Dict "dict",
        Counter "Counter": Dict,
        DefaultDict "defaultdict": Dict,
        Keys "dict_keys",
        Values "dict_values",
        Items "dict_items",
        Set "set",
        FrozenSet "frozenset",
        Function "function",
        Builtin "builtin_function_or_method",
        Method "method",
        Module "module",
        Property "property",
        StaticMethod "staticmethod",
        ClassMethod "classmethod",
        Generator "generator",
        Coroutine "coroutine",
        Iterator "iterator",
        Enumerate "enumerate",
        Zip "zip",
        Map "map",
        Filter "filter",
        Reversed "reversed",
        Pattern "Pattern",
        Match "Match",
    }
    exceptions {
        BaseException: Object,
        GeneratorExit: BaseException,
        KeyboardInterrupt: BaseException,
        Exception: BaseException,
        ArithmeticError: Exception,
        FloatingPointError: ArithmeticError,
        OverflowError: ArithmeticError,
        ZeroDivisionError: ArithmeticError,
        AssertionError: Exception,
        AttributeError: Exception,
        EOFError: Exception,
        ImportError: Exception,
        LookupError: Exception,
        IndexError: LookupError,
        KeyError: LookupError,
        MemoryError: Exception,
        NameError: Exception,
        UnboundLocalError: NameError,
        OSError: Exception,
        ConnectionError: OSError,
        FileNotFoundError: OSError,
        PermissionError: OSError,
        TimeoutError: OSError,
        RuntimeError: Exception,
        NotImplementedError: RuntimeError,
        RecursionError: RuntimeError,
        StopIteration: Exception,
        SyntaxError: Exception,
        TypeError: Exception,
        ValueError: Exception,
        UnicodeError: ValueError,
        UnicodeDecodeError: UnicodeError,
        UnicodeEncodeError: UnicodeError,
        JSONDecodeError: ValueError,
        PatternError: Exception,
        WorkflowError: Exception,
    }
}

impl Type {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name() == name)
    }

    /// This type, then its bases.
    pub fn ancestry(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |kind| kind.base())
    }

    #[inline(always)]
    pub fn derives_from(self, base: Self) -> bool {
        /// For each type, a bit for itself and for each of its bases.
        static ANCESTORS: [u128; Type::ALL.len()] = {
            let (mut ancestors, mut index) = ([0; _], 0);
            while index < ancestors.len() {
                let mut ancestor = Some(Type::ALL[index]);
                while let Some(kind) = ancestor {
                    ancestors[index] |= 1 << kind as u64;
                    ancestor = kind.base();
                }
                index += 1;
            }
            ancestors
        };
        ANCESTORS[self as usize] >> base as u64 & 1 == 1
    }

    pub fn is_exception(self) -> bool {
        self as u64 >= Self::BaseException as u64
    }

    /// The module that CPython names with the type, with its dot.
    pub fn module_prefix(self) -> &'static str {
        match self {
            Self::Counter | Self::DefaultDict => "collections.",
            Self::Pattern | Self::Match | Self::PatternError => "re.",
            Self::JSONDecodeError => "json.decoder.",
            _ => "",
        }
    }
}
