//! Text to the parser's tokens.
//!
//! The parser's own lexer predates PEP 701, takes `case` for a name or a keyword by a guess, and
//! has no limits. This one follows CPython's tokenizer and leaves the grammar to the parser.

use icu_normalizer::ComposingNormalizerBorrowed;
use icu_properties::{
    CodePointSetData,
    props::{XidContinue, XidStart},
};
use num_bigint::BigInt;
use rustpython_parser::{Tok, lexer::KEYWORDS};

use super::errors::{stray_character, syntax};
use crate::frontend::{
    Diagnostic, Span,
    limits::{MAX_DIGITS, MAX_NAME_BYTES, MAX_OPEN, too_deep},
};

pub(super) type Lexed<T = ()> = Result<T, Box<Diagnostic>>;

pub(super) struct Lexer<'a> {
    pub text: &'a str,
    pub at: usize,
    pub tokens: Vec<(Tok, Span)>,
    pub comments: Vec<Span>,
    /// Where each open bracket stands.
    pub brackets: Vec<usize>,
    /// The number of tokens when the last f-string ended, to join it with a literal that follows.
    pub fstring_end: Option<usize>,
    blocks: Vec<Block>,
}

#[derive(Clone, Copy, Default)]
struct Block {
    /// The indentation with tab stops of 8, and of 1. Both must order the blocks alike.
    columns: usize,
    characters: usize,
    holds_cases: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            at: 0,
            tokens: Vec::with_capacity(text.len() / 5),
            comments: Vec::new(),
            brackets: Vec::new(),
            fstring_end: None,
            blocks: Vec::new(),
        }
    }

    pub fn run(&mut self) -> Lexed {
        if let Some(at) = self.text.find('\0') {
            return Err(stray_character('\0', at).into());
        }
        let mut after_match = false;
        while let Some(block) = self.skip_to_code() {
            self.indent(Block { holds_cases: after_match, ..block })?;
            let first = self.tokens.len();
            self.logical_line()?;
            after_match = self.mark_soft_keyword(first);
            self.mark(Tok::Newline);
        }
        while self.blocks.pop().is_some() {
            self.mark(Tok::Dedent);
        }
        Ok(())
    }

    pub fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// Adds a token that takes up no text.
    pub fn mark(&mut self, token: Tok) {
        self.push(token, self.at);
    }

    pub fn push(&mut self, token: Tok, start: usize) {
        self.tokens.push((token, Span::new(start, self.at)));
    }

    /// From `start` to here, and one character at least.
    fn span_from(&self, start: usize) -> Span {
        Span::new(start, self.text.ceil_char_boundary(self.at.max(start + 1)))
    }

    pub fn fail<T>(&self, start: usize, message: &str, help: &str) -> Lexed<T> {
        Err(syntax(self.span_from(start), message, help).into())
    }

    /// Skips blank lines and comments, and measures the indentation of the next line.
    fn skip_to_code(&mut self) -> Option<Block> {
        let mut block = Block::default();
        loop {
            match self.peek()? {
                b' ' => (block.columns, block.characters) = (block.columns + 1, block.characters + 1),
                b'\t' => {
                    (block.columns, block.characters) = (block.columns / 8 * 8 + 8, block.characters + 1)
                }
                b'\n' | b'\x0c' => block = Block::default(),
                b'#' => {
                    self.comment();
                    continue;
                }
                _ => return Some(block),
            }
            self.at += 1;
        }
    }

    fn indent(&mut self, line: Block) -> Lexed {
        let innermost = |blocks: &[Block]| blocks.last().copied().unwrap_or_default();
        let outer = innermost(&self.blocks);
        let is_consistent = if line.columns > outer.columns {
            if self.blocks.len() == MAX_OPEN {
                return Err(too_deep(self.span_from(self.at), "blocks nest", MAX_OPEN).into());
            }
            self.blocks.push(line);
            self.mark(Tok::Indent);
            line.characters > outer.characters
        } else {
            while line.columns < innermost(&self.blocks).columns {
                self.blocks.pop();
                self.mark(Tok::Dedent);
            }
            if line.columns != innermost(&self.blocks).columns {
                let help = "indent it exactly as far as the other lines of its block";
                return self.fail(self.at, "this indentation matches no enclosing block", help);
            }
            line.characters == innermost(&self.blocks).characters
        };
        if !is_consistent {
            return self.fail(
                self.at,
                "tabs and spaces are mixed in the indentation",
                "indent with spaces only",
            );
        }
        Ok(())
    }

    fn logical_line(&mut self) -> Lexed {
        loop {
            self.skip_space()?;
            match (self.peek(), self.brackets.last()) {
                (None, Some(&open)) => {
                    let message = format!("this `{}` is never closed", &self.text[open..=open]);
                    return Err(syntax(Span::new(open, open + 1), &message, "add the closing bracket").into());
                }
                (None | Some(b'\n'), _) => return Ok(()),
                _ => self.token()?,
            }
        }
    }

    /// Skips spaces, comments and the line ends that do not end a statement.
    pub fn skip_space(&mut self) -> Lexed {
        loop {
            match self.rest() {
                [b' ' | b'\t' | b'\x0c', ..] => self.at += 1,
                [b'\n', ..] if !self.brackets.is_empty() => self.at += 1,
                [b'#', ..] => self.comment(),
                [b'\\', b'\n', _, ..] => self.at += 2,
                [b'\\', ..] => {
                    let help = "outside a string, `\\` must be the last character before another line";
                    return self.fail(self.at, "unexpected `\\`", help);
                }
                _ => return Ok(()),
            }
        }
    }

    fn comment(&mut self) {
        let start = self.at;
        self.at += memchr::memchr(b'\n', self.rest()).unwrap_or(self.rest().len());
        self.comments.push(Span::new(start, self.at));
    }

    /// Makes a keyword of `match`, `case` or `type` where it begins such a statement. True for `match`.
    fn mark_soft_keyword(&mut self, first: usize) -> bool {
        let in_match = self.blocks.last().is_some_and(|block| block.holds_cases);
        let keyword = match &self.tokens[first..] {
            [(Tok::Name { name }, _), ..] if name == "case" && in_match => Tok::Case,
            [(Tok::Name { name }, _), (Tok::Name { .. }, _), ..] if name == "type" => Tok::Type,
            [(Tok::Name { name }, word), _, .., (Tok::Colon, colon)] if name == "match" => {
                // The parser drops the comma of `match x,:` unless it stands in parentheses.
                let [open, close] = [word.end, colon.start].map(|at| Span { start: at, end: at });
                self.tokens.insert(self.tokens.len() - 1, (Tok::Rpar, close));
                self.tokens.insert(first + 1, (Tok::Lpar, open));
                Tok::Match
            }
            _ => return false,
        };
        self.tokens[first].0 = keyword;
        self.tokens[first].0 == Tok::Match
    }

    pub fn token(&mut self) -> Lexed {
        match self.rest() {
            [b'"' | b'\'', ..] => self.string(self.at),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => self.number(),
            [b'a'..=b'z' | b'A'..=b'Z' | b'_' | 0x80.., ..] => self.word(),
            _ => self.operator(),
        }
    }

    fn word(&mut self) -> Lexed {
        let start = self.at;
        let belongs = |(at, c): &(usize, char)| match c {
            _ if c.is_ascii() => c.is_ascii_alphanumeric() || *c == '_',
            _ if *at == 0 => CodePointSetData::new::<XidStart>().contains(*c),
            _ => CodePointSetData::new::<XidContinue>().contains(*c),
        };
        let word = match self.text[start..].char_indices().find(|entry| !belongs(entry)) {
            Some((0, stray)) => return Err(stray_character(stray, start).into()),
            Some((length, _)) => &self.text[start..start + length],
            None => &self.text[start..],
        };
        self.at += word.len();
        if word.len() > MAX_NAME_BYTES {
            let message = format!("this name is longer than {MAX_NAME_BYTES} bytes");
            return Err(Diagnostic::error("too-large", self.span_from(start), message)
                .with_help("shorten it, or put text in quotes")
                .into());
        }
        let prefixes = ["f", "r", "b", "u", "fr", "rf", "br", "rb"];
        if matches!(self.peek(), Some(b'"' | b'\'')) && prefixes.iter().any(|p| p.eq_ignore_ascii_case(word))
        {
            return self.string(start);
        }
        let token = match KEYWORDS.get(word) {
            Some(keyword) if !matches!(word, "match" | "case" | "type") => keyword.clone(),
            _ if word.is_ascii() => Tok::Name { name: word.to_owned() },
            _ => Tok::Name { name: ComposingNormalizerBorrowed::new_nfkc().normalize(word).into_owned() },
        };
        self.push(token, start);
        Ok(())
    }

    fn number(&mut self) -> Lexed {
        let start = self.at;
        let radix = match self.rest() {
            [b'0', b'x' | b'X', ..] => 16,
            [b'0', b'o' | b'O', ..] => 8,
            [b'0', b'b' | b'B', ..] => 2,
            _ => 10,
        };
        self.at += if radix == 10 { 0 } else { 2 };
        let first_digit = self.at;
        self.digits(radix);
        let integer_end = self.at;
        if radix == 10 {
            self.fraction_and_exponent();
        }
        let digits = self.text[first_digit..self.at].replace('_', "");
        let token = if radix == 10 && matches!(self.peek(), Some(b'j' | b'J')) {
            self.at += 1;
            Some(Tok::Complex { real: 0.0, imag: 0.0 })
        } else if self.at > integer_end {
            digits.parse().ok().map(|value| Tok::Float { value })
        } else if digits.len() > MAX_DIGITS {
            let message = format!("this integer has more than {MAX_DIGITS} digits");
            let refusal = Diagnostic::error("too-large", Span::new(start, self.at), message);
            return Err(refusal.with_help("compute it, as in `10 ** 5000`").into());
        } else if radix == 10 && digits.starts_with('0') && digits.bytes().any(|digit| digit != b'0') {
            return self.fail(
                start,
                "an integer cannot begin with 0",
                "drop the zero, or write `0o` for octal",
            );
        } else {
            BigInt::parse_bytes(digits.as_bytes(), radix).map(|value| Tok::Int { value })
        };
        let keywords = ["and", "else", "for", "if", "in", "is", "not", "or"];
        let runs_on = self.peek().is_some_and(|next| next.is_ascii_alphanumeric() || next == b'_')
            && !keywords.iter().any(|keyword| self.rest().starts_with(keyword.as_bytes()));
        match token {
            Some(token) if !runs_on => self.push(token, start),
            _ => return self.fail(start, "this is not a valid number", "a name cannot begin with a digit"),
        }
        Ok(())
    }

    fn digits(&mut self, radix: u32) {
        while let [b'_', digit, ..] | [digit, ..] = self.rest()
            && char::from(*digit).is_digit(radix)
        {
            self.at += 1;
        }
    }

    fn fraction_and_exponent(&mut self) {
        if self.peek() == Some(b'.') {
            self.at += 1;
            if self.peek() != Some(b'_') {
                self.digits(10);
            }
        }
        if let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] = self.rest() {
            self.at += 2;
            self.digits(10);
        }
    }

    pub fn open_bracket(&mut self) -> Lexed {
        if self.brackets.len() == MAX_OPEN {
            return Err(too_deep(Span::new(self.at, self.at + 1), "brackets nest", MAX_OPEN).into());
        }
        self.brackets.push(self.at);
        Ok(())
    }

    fn close_bracket(&mut self, closer: char) -> Lexed {
        let Some(open) = self.brackets.pop() else {
            return self.fail(self.at, &format!("this `{closer}` closes nothing"), "remove it");
        };
        let opener = &self.text[open..=open];
        if matches!((opener, closer), ("(", ')') | ("[", ']') | ("{", '}')) {
            return Ok(());
        }
        let line = self.text[..open].matches('\n').count() + 1;
        let message = format!("this `{closer}` does not match the `{opener}` on line {line}");
        self.fail(self.at, &message, "close the brackets in the order that they were opened, last first")
    }

    fn operator(&mut self) -> Lexed {
        let start = self.at;
        let Some((token, length)) = operator_at(self.rest()) else {
            return Err(stray_character(char::from(self.rest()[0]), start).into());
        };
        match token {
            Tok::Lpar | Tok::Lsqb | Tok::Lbrace => self.open_bracket()?,
            Tok::Rpar | Tok::Rsqb | Tok::Rbrace => self.close_bracket(char::from(self.rest()[0]))?,
            _ => {}
        }
        // The parser would let these pass in a list of parameters.
        if let ([.., (Tok::DoubleStar, _)], Tok::Rpar | Tok::Comma | Tok::Colon)
        | ([.., (Tok::Star, _), (Tok::Comma, _)], Tok::DoubleStar) = (&self.tokens[..], &token)
        {
            return self.fail(start, "a name or a value is missing after `*`", "write `*args` or `**kwargs`");
        }
        self.at += length;
        self.push(token, start);
        Ok(())
    }
}

fn operator_at(text: &[u8]) -> Option<(Tok, usize)> {
    Some(match text {
        [b'(', ..] => (Tok::Lpar, 1),
        [b')', ..] => (Tok::Rpar, 1),
        [b'[', ..] => (Tok::Lsqb, 1),
        [b']', ..] => (Tok::Rsqb, 1),
        [b'{', ..] => (Tok::Lbrace, 1),
        [b'}', ..] => (Tok::Rbrace, 1),
        [b',', ..] => (Tok::Comma, 1),
        [b';', ..] => (Tok::Semi, 1),
        [b'~', ..] => (Tok::Tilde, 1),
        [b'.', b'.', b'.', ..] => (Tok::Ellipsis, 3),
        [b'.', ..] => (Tok::Dot, 1),
        [b':', b'=', ..] => (Tok::ColonEqual, 2),
        [b':', ..] => (Tok::Colon, 1),
        [b'=', b'=', ..] => (Tok::EqEqual, 2),
        [b'=', ..] => (Tok::Equal, 1),
        [b'!', b'=', ..] => (Tok::NotEqual, 2),
        [b'+', b'=', ..] => (Tok::PlusEqual, 2),
        [b'+', ..] => (Tok::Plus, 1),
        [b'-', b'=', ..] => (Tok::MinusEqual, 2),
        [b'-', b'>', ..] => (Tok::Rarrow, 2),
        [b'-', ..] => (Tok::Minus, 1),
        [b'*', b'*', b'=', ..] => (Tok::DoubleStarEqual, 3),
        [b'*', b'*', ..] => (Tok::DoubleStar, 2),
        [b'*', b'=', ..] => (Tok::StarEqual, 2),
        [b'*', ..] => (Tok::Star, 1),
        [b'/', b'/', b'=', ..] => (Tok::DoubleSlashEqual, 3),
        [b'/', b'/', ..] => (Tok::DoubleSlash, 2),
        [b'/', b'=', ..] => (Tok::SlashEqual, 2),
        [b'/', ..] => (Tok::Slash, 1),
        [b'%', b'=', ..] => (Tok::PercentEqual, 2),
        [b'%', ..] => (Tok::Percent, 1),
        [b'@', b'=', ..] => (Tok::AtEqual, 2),
        [b'@', ..] => (Tok::At, 1),
        [b'&', b'&', ..] | [b'|', b'|', ..] => return None,
        [b'&', b'=', ..] => (Tok::AmperEqual, 2),
        [b'&', ..] => (Tok::Amper, 1),
        [b'|', b'=', ..] => (Tok::VbarEqual, 2),
        [b'|', ..] => (Tok::Vbar, 1),
        [b'^', b'=', ..] => (Tok::CircumflexEqual, 2),
        [b'^', ..] => (Tok::CircumFlex, 1),
        [b'<', b'<', b'=', ..] => (Tok::LeftShiftEqual, 3),
        [b'<', b'<', ..] => (Tok::LeftShift, 2),
        [b'<', b'=', ..] => (Tok::LessEqual, 2),
        [b'<', ..] => (Tok::Less, 1),
        [b'>', b'>', b'=', ..] => (Tok::RightShiftEqual, 3),
        [b'>', b'>', ..] => (Tok::RightShift, 2),
        [b'>', b'=', ..] => (Tok::GreaterEqual, 2),
        [b'>', ..] => (Tok::Greater, 1),
        _ => return None,
    })
}
