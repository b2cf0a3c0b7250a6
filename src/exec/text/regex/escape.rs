//! What follows a backslash. Each function is called just after the escape's token was read.

use super::{
    Result,
    class::{Category, Member},
    reader::{Reader, error},
};

pub(super) enum Numeric {
    Octal(u8),
    Group(usize),
}

pub(super) fn control_character(letter: char) -> Option<char> {
    let escapes = [('a', '\x07'), ('b', '\x08'), ('f', '\x0c'), ('n', '\n'), ('r', '\r'), ('t', '\t')];
    escapes.into_iter().chain([('v', '\x0b')]).find(|&(known, _)| known == letter).map(|(_, c)| c)
}

impl Reader<'_> {
    /// An escape that stands for a character or a category, in a class or outside one.
    pub fn escaped_member(&mut self, letter: char) -> Result<Member> {
        let start = self.at - 1 - letter.len_utf8();
        let category = |category| Ok(Member::Category(category, letter.is_ascii_lowercase()));
        match letter {
            'd' | 'D' => category(Category::Digit),
            's' | 'S' => category(Category::Space),
            'w' | 'W' => category(Category::Word),
            'x' => self.hexadecimal(start, 2),
            'u' => self.hexadecimal(start, 4),
            'U' => self.hexadecimal(start, 8),
            'N' => error(start, "\\N{...} does not work in a pattern; write the character or its \\u escape"),
            '0'..='7' => self.octal(start).map(|code| Member::Code(code.into())),
            _ if let Some(c) = control_character(letter) => Ok(Member::Code(c.into())),
            _ if letter.is_ascii_alphanumeric() => error(start, format!("bad escape \\{letter}")),
            _ => Ok(Member::Code(letter.into())),
        }
    }

    /// Outside a class, digits are a group's number unless they begin with 0 or are three octal ones.
    pub fn numeric_escape(&mut self) -> Result<Numeric> {
        let start = self.at - 2;
        match (self.since(start).as_bytes()[1], self.rest().as_bytes()) {
            (b'0', _) | (b'1'..=b'7', [b'0'..=b'7', b'0'..=b'7', ..]) => {
                self.octal(start).map(Numeric::Octal)
            }
            _ => self.digits(10, 1).map(|_| Numeric::Group(self.since(start + 1).parse().unwrap_or(0))),
        }
    }

    fn octal(&mut self, start: usize) -> Result<u8> {
        self.digits(8, 2)?;
        let escape = self.since(start);
        u8::from_str_radix(&escape[1..], 8)
            .or_else(|_| error(start, format!("octal escape value {escape} outside of range 0-0o377")))
    }

    fn hexadecimal(&mut self, start: usize, length: usize) -> Result<Member> {
        let digits = self.digits(16, length)?;
        match u32::from_str_radix(digits, 16) {
            _ if digits.len() < length => error(start, format!("incomplete escape {}", self.since(start))),
            Ok(code) if code <= char::MAX.into() => Ok(Member::Code(code)),
            _ => error(start, format!("bad escape {}", self.since(start))),
        }
    }
}
