//! JSON text to values. A string without escapes shares the bytes of the document.

use super::{
    super::objects::{Place, raised},
    decode_error,
};
use crate::exec::{
    fault::{Fault, Result, raise},
    heap::{Heap, MAX_DEPTH},
    value::{Text, Value},
};
use crate::frontend::with_stack_room;

impl Heap {
    pub fn parse_json(&mut self, document: Text) -> Result<Value> {
        parse(self, document, true)
    }
}

/// Unless it is `strict`, a string may hold control characters as they are.
pub(super) fn parse(heap: &mut Heap, document: Text, strict: bool) -> Result<Value> {
    heap.spend(document.len() >> 5)?;
    let mut parser = Parser { heap, document, at: 0, strict };
    if parser.rest().starts_with("\u{feff}".as_bytes()) {
        return Err(parser.error("Unexpected UTF-8 BOM (decode using utf-8-sig)", 0));
    }
    let value = parser.value(0)?;
    if parser.next_token().is_some() { Err(parser.error("Extra data", parser.at)) } else { Ok(value) }
}

struct Parser<'a> {
    heap: &'a mut Heap,
    document: Text,
    at: usize,
    strict: bool,
}

impl Parser<'_> {
    #[inline(always)]
    fn rest(&self) -> &[u8] {
        &self.heap.text_bytes(self.document)[self.at..]
    }

    /// Skips white space, and looks at the byte after it.
    #[inline(always)]
    fn next_token(&mut self) -> Option<u8> {
        let rest = self.rest();
        let skipped = rest.iter().take_while(|byte| matches!(byte, b' ' | b'\n' | b'\r' | b'\t')).count();
        let token = rest.get(skipped).copied();
        self.at += skipped;
        token
    }

    #[inline(always)]
    fn take(&mut self, token: u8) -> bool {
        let found = self.next_token() == Some(token);
        self.at += usize::from(found);
        found
    }

    fn value(&mut self, depth: usize) -> Result<Value> {
        self.heap.spend(4)?;
        match self.next_token() {
            Some(b'"') => self.string().map(Value::Str),
            Some(b'[' | b'{') if depth >= MAX_DEPTH => {
                raise!(RecursionError, "maximum recursion depth exceeded while decoding JSON")
            }
            Some(b'[') => with_stack_room(depth, || self.array(depth + 1)),
            Some(b'{') => with_stack_room(depth, || self.object(depth + 1)),
            _ if matches!(self.rest(), [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..]) => self.number(),
            _ => self.word(),
        }
    }

    fn word(&mut self) -> Result<Value> {
        let words = [
            ("true", Value::True),
            ("false", Value::False),
            ("null", Value::None),
            ("NaN", Value::float(f64::NAN)),
            ("Infinity", Value::float(f64::INFINITY)),
            ("-Infinity", Value::float(f64::NEG_INFINITY)),
        ];
        let Some((word, value)) =
            words.into_iter().find(|(word, _)| self.rest().starts_with(word.as_bytes()))
        else {
            return Err(self.error("Expecting value", self.at));
        };
        self.at += word.len();
        Ok(value)
    }

    fn array(&mut self, depth: usize) -> Result<Value> {
        let list = self.heap.empty_list();
        self.members(b']', |parser| parser.value(depth).and_then(|item| parser.heap.push(list, item)))?;
        Ok(Value::List(list))
    }

    fn object(&mut self, depth: usize) -> Result<Value> {
        let table = self.heap.empty_table();
        self.members(b'}', |parser| {
            if parser.next_token() != Some(b'"') {
                return Err(parser.error("Expecting property name enclosed in double quotes", parser.at));
            }
            let key = Value::Str(parser.string()?);
            if !parser.take(b':') {
                return Err(parser.error("Expecting ':' delimiter", parser.at));
            }
            parser.value(depth).and_then(|value| parser.heap.insert(table, key, value))
        })?;
        Ok(Value::Dict(table))
    }

    #[inline(always)]
    fn members(&mut self, close: u8, mut member: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.at += 1;
        if self.take(close) {
            return Ok(());
        }
        loop {
            member(self)?;
            if !self.take(b',') {
                return if self.take(close) {
                    Ok(())
                } else {
                    Err(self.error("Expecting ',' delimiter", self.at))
                };
            }
        }
    }

    fn number(&mut self) -> Result<Value> {
        let rest = self.rest();
        let digits_end =
            |from: usize| from + rest[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let sign = usize::from(rest[0] == b'-');
        let whole = if rest[sign] == b'0' { sign + 1 } else { digits_end(sign) };
        let fraction =
            if let [b'.', b'0'..=b'9', ..] = rest[whole..] { digits_end(whole + 1) } else { whole };
        let end = match rest[fraction..] {
            [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => {
                digits_end(fraction + 2)
            }
            _ => fraction,
        };
        let text = &self.heap[self.document.slice(self.at..self.at + end)];
        self.at += end;
        match text.parse() {
            Ok(small) => Ok(Value::Int(small)),
            Err(_) if end > whole => Ok(Value::float(text.parse().unwrap_or(f64::NAN))),
            Err(_) => self.heap.parse_digits(&String::from(&text[sign..]), 10, sign == 1),
        }
    }

    /// Goes past the characters of a string that stand for themselves.
    #[inline(always)]
    fn plain_run(&mut self, opening: usize) -> Result<Text> {
        let is_special = |&byte: &u8| byte == b'"' || byte == b'\\' || (byte < b' ' && self.strict);
        let Some(length) = self.rest().iter().position(is_special) else {
            return Err(self.error("Unterminated string starting at", opening));
        };
        self.heap.budget.burn(length >> 5);
        self.at += length;
        Ok(self.document.slice(self.at - length..self.at))
    }

    fn string(&mut self) -> Result<Text> {
        let opening = self.at;
        self.at += 1;
        let (mut run, mut decoded) = (self.plain_run(opening)?, String::new());
        while self.rest()[0] != b'"' {
            self.heap.write(&mut decoded, &self.heap[run])?;
            decoded.push(self.escape(opening)?);
            run = self.plain_run(opening)?;
        }
        self.at += 1;
        if decoded.is_empty() { Ok(run) } else { self.heap.text(&(decoded + &self.heap[run])) }
    }

    fn escape(&mut self, opening: usize) -> Result<char> {
        let c = match *self.rest() {
            [b'\\'] => return Err(self.error("Unterminated string starting at", opening)),
            [b'\\', b'u', ..] => return self.unicode_escape(),
            [b'\\', plain @ (b'"' | b'\\' | b'/'), ..] => plain.into(),
            [b'\\', b'n', ..] => '\n',
            [b'\\', b't', ..] => '\t',
            [b'\\', b'r', ..] => '\r',
            [b'\\', b'b', ..] => '\x08',
            [b'\\', b'f', ..] => '\x0c',
            [b'\\', ..] => return Err(self.error("Invalid \\escape", self.at)),
            _ => return Err(self.error("Invalid control character at", self.at)),
        };
        self.at += 2;
        Ok(c)
    }

    /// Half a surrogate pair, which no string here can hold, becomes the replacement character.
    fn unicode_escape(&mut self) -> Result<char> {
        let unit = |at: usize| {
            let digits = self.rest().get(at..at + 6)?.strip_prefix(b"\\u")?;
            digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
        };
        let Some(first) = unit(0).filter(|_| self.rest().len() > 6) else {
            return Err(self.error("Invalid \\uXXXX escape", self.at + 1));
        };
        let decoded = char::decode_utf16(std::iter::once(first).chain(unit(6))).next().and_then(Result::ok);
        self.at += 6 * decoded.map_or(1, char::len_utf16);
        Ok(decoded.unwrap_or(char::REPLACEMENT_CHARACTER))
    }

    #[cold]
    fn error(&mut self, message: &str, offset: usize) -> Fault {
        let place = Place::new(&self.heap[self.document], offset);
        raised(decode_error(self.heap, message, self.document, place))
    }
}
