//! Python's character classes and case mappings.

use icu_casemap::{CaseMapper, ClosureSink, options::TitlecaseOptions};
use icu_locale_core::LanguageIdentifier;
use icu_properties::{
    CodePointMapData, CodePointSetData,
    props::{GeneralCategory, GeneralCategoryGroup, NumericType, XidContinue, XidStart},
};

fn category(c: char) -> GeneralCategory {
    CodePointMapData::<GeneralCategory>::new().get(c)
}

fn numeric_type(c: char) -> NumericType {
    CodePointMapData::<NumericType>::new().get(c)
}

#[inline]
pub fn is_space(c: char) -> bool {
    matches!(c, '\t'..='\r' | '\x1c'..=' ') || (!c.is_ascii() && c.is_whitespace())
}

/// The width of the white space character that begins at this byte, or 0.
#[inline(always)]
pub fn space_at(bytes: &[u8], at: usize) -> usize {
    match bytes[at] {
        b'!'..=0x7f => 0,
        byte @ ..=b' ' => usize::from(is_space(char::from(byte))),
        _ => match bytes[at..] {
            [0xc2, 0x85 | 0xa0, ..] => 2,
            [0xe1, 0x9a, 0x80, ..]
            | [0xe2, 0x80, 0x80..=0x8a | 0xa8 | 0xa9 | 0xaf, ..]
            | [0xe2, 0x81, 0x9f, ..]
            | [0xe3, 0x80, 0x80, ..] => 3,
            _ => 0,
        },
    }
}

/// The width of the line break that begins at this byte, or 0.
#[inline(always)]
pub fn line_break_at(bytes: &[u8], at: usize) -> usize {
    match bytes[at..] {
        [b'\r', b'\n', ..] | [0xc2, 0x85, ..] => 2,
        [b'\n'..=b'\r' | 0x1c..=0x1e, ..] => 1,
        [0xe2, 0x80, 0xa8 | 0xa9, ..] => 3,
        _ => 0,
    }
}

#[inline]
pub fn is_alpha(c: char) -> bool {
    if c.is_ascii() { c.is_ascii_alphabetic() } else { GeneralCategoryGroup::Letter.contains(category(c)) }
}

#[inline]
pub fn is_decimal(c: char) -> bool {
    if c.is_ascii() { c.is_ascii_digit() } else { numeric_type(c) == NumericType::Decimal }
}

#[inline]
pub fn is_digit(c: char) -> bool {
    is_decimal(c) || (!c.is_ascii() && numeric_type(c) == NumericType::Digit)
}

#[inline]
pub fn is_numeric(c: char) -> bool {
    if c.is_ascii() { c.is_ascii_digit() } else { numeric_type(c) != NumericType::None }
}

#[inline]
pub fn is_alphanumeric(c: char) -> bool {
    is_alpha(c) || is_numeric(c)
}

#[inline]
pub fn is_title(c: char) -> bool {
    !c.is_ascii() && category(c) == GeneralCategory::TitlecaseLetter
}

#[inline]
pub fn is_cased(c: char) -> bool {
    if c.is_ascii() { c.is_ascii_alphabetic() } else { c.is_lowercase() || c.is_uppercase() || is_title(c) }
}

#[inline]
pub fn is_printable(c: char) -> bool {
    let hidden = GeneralCategoryGroup::Other.union(GeneralCategoryGroup::Separator);
    if c.is_ascii() { !c.is_ascii_control() } else { !hidden.contains(category(c)) }
}

pub fn is_identifier(text: &str) -> bool {
    let mut chars = text.chars();
    chars.next().is_some_and(|first| first == '_' || CodePointSetData::new::<XidStart>().contains(first))
        && chars.all(continues_identifier)
}

pub fn continues_identifier(c: char) -> bool {
    CodePointSetData::new::<XidContinue>().contains(c)
}

/// The ASCII digit for a decimal digit of any script; other characters as they are.
pub fn to_ascii_digit(c: char) -> char {
    if c.is_ascii() || !is_decimal(c) {
        return c;
    }
    // Unicode keeps each set of ten digits together and in order.
    let before =
        (0..c as u32).rev().map_while(char::from_u32).take_while(|&earlier| is_decimal(earlier)).count();
    char::from(b'0' + (before % 10) as u8)
}

pub fn push_title(out: &mut String, c: char) {
    if c.is_ascii() {
        return out.push(c.to_ascii_uppercase());
    }
    let (root, options) = (LanguageIdentifier::UNKNOWN, TitlecaseOptions::default());
    let mapper = CaseMapper::new();
    out.push_str(&mapper.titlecase_segment_with_only_case_data_to_string(
        c.encode_utf8(&mut [0; 4]),
        &root,
        options,
    ));
}

/// Lowers the character at `offset`. A capital sigma depends on its neighbours.
pub fn push_lower(out: &mut String, text: &str, offset: usize, c: char) {
    if c != 'Σ' {
        return out.extend(c.to_lowercase());
    }
    let ignorable = CodePointSetData::new::<icu_properties::props::CaseIgnorable>();
    let before = text[..offset].chars().rev().find(|&c| !ignorable.contains(c));
    let after = text[offset..].chars().skip(1).find(|&c| !ignorable.contains(c));
    out.push(if before.is_some_and(is_cased) && !after.is_some_and(is_cased) { 'ς' } else { 'σ' });
}

/// Punctuation, arrows, box drawing, Chinese, Japanese, Korean and emoji, which need no table to tell.
#[inline]
pub fn is_plainly_caseless(c: char) -> bool {
    matches!(u32::from(c), 0xa0..=0xb4 | 0xb6..=0xbf | 0x2000..=0x20ff | 0x2190..=0x24b5 | 0x2500..=0x2bff | 0x3000..=0xa63f | 0xac00..=0xd7ff | 0x1f000..)
}

/// The same, or a small letter of Latin-1 or of Russian.
#[inline]
pub fn is_plainly_lower(c: char) -> bool {
    matches!(c, 'ß'..='ÿ' | 'а'..='я') || is_plainly_caseless(c)
}

pub fn fold_case(text: &str) -> String {
    CaseMapper::new().fold_string(text).into_owned()
}

/// Lower case that stays one character.
pub fn simple_lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

/// Whether any other character that differs from `c` only in case passes the test.
pub fn any_other_case(c: char, test: impl Fn(char) -> bool) -> bool {
    struct Any<T>(T, bool);
    impl<T: Fn(char) -> bool> ClosureSink for Any<T> {
        fn add_char(&mut self, other: char) {
            self.1 |= self.0(other);
        }

        fn add_string(&mut self, _: &str) {}
    }
    let mut any = Any(test, false);
    CaseMapper::new().add_case_closure_to(c, &mut any);
    any.1
}

#[cfg(test)]
#[test]
fn the_bytes_of_white_space_are_those_of_its_characters() {
    for c in '\0'..=char::MAX {
        let bytes = c.to_string().into_bytes();
        let widths: Vec<_> =
            (0..bytes.len()).map(|at| space_at(&bytes, at)).filter(|&width| width > 0).collect();
        assert_eq!(widths, Vec::from_iter(is_space(c).then_some(bytes.len())), "{c:?}");
    }
}

#[test]
fn the_characters_that_need_no_table_agree_with_the_tables() {
    for c in ('\u{80}'..=char::MAX).filter(|&c| is_plainly_lower(c)) {
        assert!(c.to_lowercase().eq([c]), "{c}");
        assert!(!is_plainly_caseless(c) || c.to_uppercase().eq([c]), "{c}");
        assert!(c == 'ß' || fold_case(&c.to_string()) == c.to_string(), "{c}");
    }
}
