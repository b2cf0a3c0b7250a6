//! Changing a string's case, width or characters.

use super::{super::native::members, PIECE, this};
use crate::exec::{
    fault::{Result, raise},
    heap::Heap,
    text::{Wanted, find, unicode},
    value::{Text, Value},
};

members!(METHODS: methods of ["str"] {
    "capitalize() -> str" => pure(|heap, [text]| recase(heap, text, |previous, _| if previous.is_none() { Case::Title } else { Case::Lower })),
    "casefold() -> str" => pure(fold_case),
    "center(width, fillchar=' ', /) -> str" => pure(|heap, [a, b, c]| pad(heap, [a, b, c], |padding, width| padding / 2 + (padding & width & 1))),
    "expandtabs(tabsize=8) -> str" => pure(expand_tabs),
    "ljust(width, fillchar=' ', /) -> str" => pure(|heap, [a, b, c]| pad(heap, [a, b, c], |_, _| 0)),
    "lower() -> str" => pure(lower),
    "rjust(width, fillchar=' ', /) -> str" => pure(|heap, [a, b, c]| pad(heap, [a, b, c], |padding, _| padding)),
    "swapcase() -> str" => pure(|heap, [text]| recase(heap, text, |_, c| swapped(c))),
    "title() -> str" => pure(|heap, [text]| {
        recase(heap, text, |previous, _| if previous.is_some_and(unicode::is_cased) { Case::Lower } else { Case::Title })
    }),
    "translate(table, /) -> str" => pure(translate),
    "upper() -> str" => pure(|heap, [text]| map_chars(heap, text, str::make_ascii_uppercase, unicode::is_plainly_caseless, char::to_uppercase)),
    "zfill(width, /) -> str" => pure(zero_fill),
});

members!(FUNCTIONS: functions of ["str"] {
    "maketrans(x, y=..., z=..., /) -> dict" => pure(translation_table),
});

/// Runs of ASCII, and of what `is_kept` knows to stay, are changed whole, and any other character by itself.
#[inline(always)]
fn map_chars<Mapped: Iterator<Item = char>>(
    heap: &mut Heap,
    text: Value,
    ascii: fn(&mut str),
    is_kept: fn(char) -> bool,
    other: fn(char) -> Mapped,
) -> Result<Value> {
    let text = this(heap, text)?;
    if text.is_ascii() || keeps_all(heap, text, is_kept) {
        return heap.map_ascii(text, ascii);
    }
    heap.build(|heap, out| {
        let mut rest = &heap[text];
        while !rest.is_empty() {
            let (run, after) =
                rest.split_at(rest.find(|c: char| !c.is_ascii() && !is_kept(c)).unwrap_or(rest.len()));
            let (start, mut after) = (out.len(), after.chars());
            heap.write(out, run)?;
            ascii(&mut out[start..]);
            after.next().into_iter().flat_map(other).for_each(|c| out.push(c));
            rest = after.as_str();
        }
        Ok(())
    })
}

/// Whether `is_kept` holds for each character of a short text that is not ASCII.
#[inline(always)]
fn keeps_all(heap: &Heap, text: Text, is_kept: fn(char) -> bool) -> bool {
    let whole = &heap[text];
    let is_kept_at = |at| whole.get(at..).and_then(|rest| rest.chars().next()).is_none_or(is_kept);
    text.len() <= PIECE && heap.window(text).offsets(Wanted::NotAscii).all(is_kept_at)
}

fn fold_case(heap: &mut Heap, [text]: [Value; 1]) -> Result<Value> {
    let text = this(heap, text)?;
    if heap[text].chars().all(|c| c.is_ascii() || (unicode::is_plainly_lower(c) && c != 'ß')) {
        return lower(heap, [Value::Str(text)]);
    }
    heap.string(&heap.map_pieces(&heap[text], unicode::fold_case)?)
}

fn lower(heap: &mut Heap, [text]: [Value; 1]) -> Result<Value> {
    match text {
        // A sigma depends on its neighbours, which may be in another piece.
        Value::Str(whole) if !whole.is_ascii() && find(heap.window(whole), "Σ".as_bytes()).is_some() => {
            recase(heap, text, |_, _| Case::Lower)
        }
        _ => map_chars(heap, text, str::make_ascii_lowercase, unicode::is_plainly_lower, char::to_lowercase),
    }
}

enum Case {
    Lower,
    Upper,
    Title,
    Unchanged,
}

fn swapped(c: char) -> Case {
    match c {
        _ if c.is_uppercase() => Case::Lower,
        _ if c.is_lowercase() => Case::Upper,
        _ => Case::Unchanged,
    }
}

/// `choose` sees each character after the one before it.
#[inline]
fn recase(heap: &mut Heap, text: Value, choose: impl Fn(Option<char>, char) -> Case) -> Result<Value> {
    let text = this(heap, text)?;
    if text.is_ascii() {
        return heap.map_ascii(text, |text| {
            let mut previous = None;
            for at in 0..text.len() {
                let c = char::from(text.as_bytes()[at] & 0x7f);
                match choose(previous.replace(c), c) {
                    Case::Lower if c.is_ascii_uppercase() => text[at..=at].make_ascii_lowercase(),
                    Case::Upper | Case::Title if c.is_ascii_lowercase() => {
                        text[at..=at].make_ascii_uppercase()
                    }
                    _ => {}
                }
            }
        });
    }
    heap.build(|heap, out| {
        let (text, mut previous) = (&heap[text], None);
        text.char_indices().try_for_each(|(offset, c)| {
            match choose(previous.replace(c), c) {
                Case::Lower if c.is_ascii() => out.push(c.to_ascii_lowercase()),
                Case::Lower => unicode::push_lower(out, text, offset, c),
                Case::Upper | Case::Title if c.is_ascii() => out.push(c.to_ascii_uppercase()),
                Case::Title => unicode::push_title(out, c),
                Case::Upper => out.extend(c.to_uppercase()),
                Case::Unchanged => out.push(c),
            }
            heap.charge(1, out.len())
        })
    })
}

fn padding(heap: &Heap, text: Text, width: Value) -> Result<usize> {
    Ok((heap.expect_int(width)?.max(0) as usize).saturating_sub(heap.char_count(text)))
}

/// `before` says how much of the padding goes in front, given the padding and the width.
fn pad(heap: &mut Heap, [text, width, fill]: [Value; 3], before: fn(usize, usize) -> usize) -> Result<Value> {
    let text = this(heap, text)?;
    let padding = padding(heap, text, width)?;
    let fill = match fill {
        Value::Missing => ' ',
        Value::Str(fill) if let Ok(fill) = heap[fill].parse() => fill,
        Value::Str(_) => raise!(TypeError, "The fill character must be exactly one character long"),
        _ => {
            raise!(TypeError, "The fill character must be a unicode character, not {}", heap.type_name(fill))
        }
    };
    if padding == 0 {
        return Ok(Value::Str(text));
    }
    let before = before(padding, padding + heap.char_count(text));
    heap.build(|heap, out| {
        heap.write_repeated(out, fill, before)?;
        heap.write_text(out, text)?;
        heap.write_repeated(out, fill, padding - before)
    })
}

fn zero_fill(heap: &mut Heap, [text, width]: [Value; 2]) -> Result<Value> {
    let text = this(heap, text)?;
    heap.build(|heap, out| {
        let (sign, digits) = heap[text].split_at(usize::from(heap[text].starts_with(['+', '-'])));
        out.push_str(sign);
        heap.write_repeated(out, '0', padding(heap, text, width)?)?;
        heap.write(out, digits)
    })
}

fn expand_tabs(heap: &mut Heap, [text, size]: [Value; 2]) -> Result<Value> {
    let (text, size) = (this(heap, text)?, heap.expect_int(size.or(Value::Int(8)))?.max(0) as usize);
    heap.build(|heap, out| {
        let mut column = 0usize;
        heap[text].chars().try_for_each(|c| {
            let (shown, count) = if c == '\t' {
                (' ', column.checked_rem(size).map_or(0, |past| size - past))
            } else {
                (c, 1)
            };
            heap.write_repeated(out, shown, count)?;
            column = if matches!(c, '\n' | '\r') { 0 } else { column + count };
            heap.charge(1, out.len())
        })
    })
}

fn translate(heap: &mut Heap, [text, table]: [Value; 2]) -> Result<Value> {
    let text = this(heap, text)?;
    if !matches!(table, Value::Dict(_) | Value::List(_) | Value::Tuple(_) | Value::Str(_)) && !text.is_empty()
    {
        raise!(TypeError, "'{}' object is not subscriptable", heap.type_name(table));
    }
    heap.build(|heap, out| {
        heap[text].chars().try_for_each(|c| {
            let code = u32::from(c) as usize;
            let found = match table {
                Value::Str(table) => {
                    (code < heap.char_count(table)).then(|| Value::Str(heap.substring(table, code..code + 1)))
                }
                _ => heap.quick_item(table, code.into()),
            };
            match found {
                None => out.push(c),
                Some(Value::None) => {}
                Some(Value::Str(replacement)) => heap.write(out, &heap[replacement])?,
                Some(code) if code.is_int() => {
                    match code.small_int().and_then(|code| char::from_u32(code.try_into().ok()?)) {
                        Some(replacement) => out.push(replacement),
                        None => raise!(ValueError, "character mapping must be in range(0x110000)"),
                    }
                }
                Some(_) => raise!(TypeError, "character mapping must return integer, None or str"),
            }
            heap.charge(2, out.len())
        })
    })
}

fn translation_table(heap: &mut Heap, [from, to, removed]: [Value; 3]) -> Result<Value> {
    let code = |c: char| Value::Int(u32::from(c).into());
    let pairs: Vec<(Value, Value)> = match (from, to) {
        (Value::Dict(mapping), Value::Missing) => {
            let key = |key: Value| match key {
                Value::Str(text) if let Ok(c) = heap[text].parse() => Ok(code(c)),
                Value::Str(_) => raise!(ValueError, "string keys in translate table must be of length 1"),
                _ if key.is_int() => Ok(key),
                _ => raise!(TypeError, "keys in translate table must be strings or integers"),
            };
            heap[mapping].entries().map(|entry| Ok((key(entry.key)?, entry.value))).collect::<Result<_>>()?
        }
        (_, Value::Missing) => {
            raise!(TypeError, "if you give only one argument to maketrans it must be a dict")
        }
        _ => {
            let to = heap.expect_text(to, "maketrans() argument 2 ")?;
            let removed = heap.expect_text(removed.or(Value::Str(Text::EMPTY)), "maketrans() argument 3 ")?;
            let Value::Str(from) = from else {
                raise!(TypeError, "first maketrans argument must be a string if there is a second argument");
            };
            if heap.char_count(from) != heap.char_count(to) {
                raise!(ValueError, "the first two maketrans arguments must have equal length");
            }
            heap.afford_values(2 * (from.len() + removed.len()))?;
            let replaced = heap[from].chars().map(code).zip(heap[to].chars().map(code));
            replaced.chain(heap[removed].chars().map(|c| (code(c), Value::None))).collect()
        }
    };
    let table = heap.empty_table();
    pairs.into_iter().try_for_each(|(key, value)| heap.insert(table, key, value))?;
    Ok(Value::Dict(table))
}
