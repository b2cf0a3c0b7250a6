//! String literals, and f-strings as in PEP 701.
//!
//! The parser has no grammar for these f-strings, so they reach it dressed as displays, with their
//! fields' own tokens at their true offsets. `f"a{x=!r:>{w}}"` becomes
//! `{"", "a", [(x), "x=", "r", ">", [(w), "", ""]]}`. A set that does not begin with `{` in the
//! source is such a display, and `expressions` turns it back.

use rustpython_parser::{StringKind, Tok};

use super::{
    errors::syntax,
    lexer::{Lexed, Lexer},
};
use crate::frontend::{Diagnostic, Span, advice::DOUBLE_THE_BRACE};

/// The literal that is being read.
#[derive(Clone, Copy)]
struct Literal<'a> {
    start: usize,
    quotes: &'a [u8],
    is_raw: bool,
    is_bytes: bool,
}

fn string_token(value: impl Into<String>, is_raw: bool, is_bytes: bool) -> Tok {
    let kind = match (is_raw, is_bytes) {
        (false, false) => StringKind::String,
        (true, false) => StringKind::RawString,
        (false, true) => StringKind::Bytes,
        (true, true) => StringKind::RawBytes,
    };
    Tok::String { value: value.into(), kind, triple_quoted: false }
}

impl<'a> Lexer<'a> {
    /// Reads a literal whose prefix runs from `start` to here.
    pub fn string(&mut self, start: usize) -> Lexed {
        let prefix = &self.text[start..self.at];
        let is_triple = matches!(self.rest(), [a, b, c, ..] if a == b && b == c);
        let quotes = &self.rest()[..if is_triple { 3 } else { 1 }];
        self.at += quotes.len();
        let literal = Literal {
            start,
            quotes,
            is_raw: prefix.contains(['r', 'R']),
            is_bytes: prefix.contains(['b', 'B']),
        };
        let continues_fstring = self.fstring_end == Some(self.tokens.len());
        if continues_fstring {
            self.tokens.pop();
        }
        if prefix.contains(['f', 'F']) {
            if !continues_fstring {
                self.open_fstring(start);
            }
            self.fstring_parts(literal, 0)?;
            self.at += quotes.len();
        } else {
            self.plain_string(literal)?;
            if !continues_fstring {
                return Ok(());
            }
            self.mark(Tok::Comma);
        }
        self.mark(Tok::Rbrace);
        self.fstring_end = Some(self.tokens.len());
        Ok(())
    }

    fn plain_string(&mut self, literal: Literal<'a>) -> Lexed {
        let first = self.at;
        while !self.rest().starts_with(literal.quotes) {
            self.text_character(literal)?;
        }
        let token = string_token(&self.text[first..self.at], literal.is_raw, literal.is_bytes);
        self.at += literal.quotes.len();
        self.push(token, literal.start);
        Ok(())
    }

    /// Steps over one byte or escape. The parser decodes the escapes.
    fn text_character(&mut self, literal: Literal<'a>) -> Lexed {
        let decodes_unicode = !literal.is_raw && !literal.is_bytes;
        match self.rest() {
            [b'\\', b'u', b'd' | b'D', digit, ..]
            | [b'\\', b'U', b'0', b'0', b'0', b'0', b'd' | b'D', digit, ..]
                if decodes_unicode && char::from(*digit).to_digit(16) >= Some(8) =>
            {
                let span = Span::new(self.at, self.at + 2);
                let refusal = Diagnostic::error("unsupported", span, "a string cannot hold a surrogate");
                return Err(refusal
                    .with_help("write the character itself, or one escape as in `\\U0001F600`")
                    .into());
            }
            [b'\\', b'N', b'{', name @ ..] if decodes_unicode => {
                let length =
                    name.iter().take_while(|c| c.is_ascii_alphanumeric() || b" -".contains(c)).count();
                self.at += 3 + length + usize::from(name.get(length) == Some(&b'}'));
            }
            [b'\\', _, ..] => self.at += 2,
            [byte, ..] if *byte != b'\n' || literal.quotes.len() == 3 => self.at += 1,
            _ => {
                let help = "close it with the quote that opens it; text of several lines needs triple quotes";
                return self.fail(literal.start, "this string is never closed", help);
            }
        }
        Ok(())
    }

    /// Opens the display, before the plain literals that the f-string continues.
    fn open_fstring(&mut self, start: usize) {
        self.tokens.push((string_token("", true, false), Span::new(start, start)));
        let run =
            self.tokens.iter().rev().take_while(|(token, _)| matches!(token, Tok::String { .. })).count();
        let first = self.tokens.len() - run;
        let start = self.tokens[first].1.start;
        self.tokens.insert(first, (Tok::Lbrace, Span { start, end: start }));
        self.mark(Tok::Comma);
    }

    fn item(&mut self, text: impl Into<String>, is_raw: bool) {
        self.mark(string_token(text, is_raw, false));
        self.mark(Tok::Comma);
    }

    /// Reads up to the closing quotes or, inside `specs` format specs, up to a `}`.
    fn fstring_parts(&mut self, literal: Literal<'a>, specs: u32) -> Lexed {
        let mut first = self.at;
        let mut text = String::new();
        loop {
            match self.rest() {
                [b'\\', b'{' | b'}', ..] => {
                    text.push_str(&self.text[first..self.at]);
                    text.push_str(if literal.is_raw { "\\" } else { "\\\\" });
                    self.at += 1;
                    first = self.at;
                }
                [b'{', b'{', ..] | [b'}', b'}', ..] if specs == 0 => {
                    text.push_str(&self.text[first..=self.at]);
                    self.at += 2;
                    first = self.at;
                }
                [b'}', ..] if specs == 0 => {
                    return self.fail(
                        self.at,
                        "a single `}` is not allowed in an f-string",
                        DOUBLE_THE_BRACE,
                    );
                }
                rest if matches!(rest, [b'{' | b'}', ..]) || rest.starts_with(literal.quotes) => {
                    text.push_str(&self.text[first..self.at]);
                    if !text.is_empty() {
                        self.item(std::mem::take(&mut text), literal.is_raw);
                    }
                    if rest[0] != b'{' {
                        return Ok(());
                    }
                    self.field(literal, specs)?;
                    first = self.at;
                }
                _ => self.text_character(literal)?,
            }
        }
    }

    fn field(&mut self, literal: Literal<'a>, specs: u32) -> Lexed {
        let open = self.at;
        let fault = |message| Err(syntax(Span::new(open, open + 1), message, DOUBLE_THE_BRACE).into());
        if specs > 2 {
            return fault("format specs are nested too deeply");
        }
        self.open_bracket()?;
        self.mark(Tok::Lsqb);
        self.mark(Tok::Lpar);
        self.at += 1;
        let (depth, first_token) = (self.brackets.len(), self.tokens.len());
        loop {
            self.skip_space()?;
            match self.rest() {
                [b'!' | b'=', b'=', ..] => self.token()?,
                [b'}' | b':' | b'!' | b'=', ..] if self.brackets.len() == depth => break,
                [] => return fault("this `{` in an f-string is never closed"),
                rest => match self.token() {
                    Err(_) if rest.starts_with(literal.quotes) => {
                        return fault("this `{` in an f-string is never closed");
                    }
                    outcome => outcome?,
                },
            }
        }
        if self.tokens.len() == first_token {
            return fault("an f-string field needs an expression");
        }
        self.mark(Tok::Rpar);
        self.mark(Tok::Comma);
        self.field_options(literal, open, specs)?;
        if self.peek() != Some(b'}') {
            return fault("this `{` in an f-string is never closed");
        }
        self.at += 1;
        self.brackets.pop();
        self.mark(Tok::Rsqb);
        self.mark(Tok::Comma);
        Ok(())
    }

    /// Reads `=`, `!r` and `:spec`.
    fn field_options(&mut self, literal: Literal<'a>, open: usize, specs: u32) -> Lexed {
        let mut shown = String::new();
        if self.peek() == Some(b'=') {
            self.at += 1;
            self.skip_space()?;
            let mut from = open + 1;
            let inside = self.comments.partition_point(|comment| (comment.start as usize) < from);
            for comment in &self.comments[inside..] {
                shown.push_str(&self.text[from..comment.start as usize]);
                from = comment.end as usize;
            }
            shown.push_str(&self.text[from..self.at]);
        }
        let conversion = match self.rest() {
            [b'!', letter @ (b's' | b'r' | b'a'), ..] => {
                self.at += 2;
                self.skip_space()?;
                String::from(char::from(*letter))
            }
            [b'!', ..] => return self.fail(self.at, "unknown conversion", "write `!s`, `!r` or `!a`"),
            _ if !shown.is_empty() && self.peek() != Some(b':') => String::from("r"),
            _ => String::new(),
        };
        self.item(shown, true);
        self.item(conversion, true);
        if self.peek() == Some(b':') {
            self.at += 1;
            self.fstring_parts(literal, specs + 1)?;
        }
        Ok(())
    }
}
