//! The format spec: `[[fill]align][sign][z][#][0][width][grouping][.precision][type]`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Align {
    Left,
    Right,
    Center,
    AfterSign,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Minus,
    Plus,
    Space,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct FormatSpec {
    pub fill: Option<char>,
    pub align: Option<Align>,
    pub sign: Option<Sign>,
    pub no_negative_zero: bool,
    pub alternate: bool,
    pub zero_pad: bool,
    pub width: usize,
    pub grouping: Option<char>,
    pub precision: Option<usize>,
    pub kind: Option<char>,
}

impl FormatSpec {
    /// An error is the text of a `ValueError`, or None where the spec as a whole is invalid.
    pub fn parse(text: &str) -> Result<Self, Option<&'static str>> {
        let (mut spec, mut rest) = (Self::default(), text);
        let mut chars = text.chars();
        match (chars.next(), chars.clone().next().and_then(align)) {
            (Some(fill), Some(found)) => {
                (spec.fill, spec.align, rest) = (Some(fill), Some(found), &chars.as_str()[1..])
            }
            (Some(first), None) if let Some(found) = align(first) => {
                (spec.align, rest) = (Some(found), chars.as_str())
            }
            _ => {}
        }
        let signs = [(b'+', Sign::Plus), (b'-', Sign::Minus), (b' ', Sign::Space)];
        spec.sign = signs.into_iter().find(|&(symbol, _)| take_byte(&mut rest, symbol)).map(|(_, sign)| sign);
        spec.no_negative_zero = take_byte(&mut rest, b'z');
        spec.alternate = take_byte(&mut rest, b'#');
        spec.zero_pad = spec.fill.is_none() && take_byte(&mut rest, b'0');
        spec.width = number(&mut rest)?.unwrap_or(0);
        spec.grouping =
            [b',', b'_'].into_iter().find(|&separator| take_byte(&mut rest, separator)).map(char::from);
        if spec.grouping.is_some_and(|first| rest.starts_with(if first == ',' { '_' } else { ',' })) {
            return Err(Some("Cannot specify both ',' and '_'."));
        }
        if take_byte(&mut rest, b'.') {
            spec.precision = Some(number(&mut rest)?.ok_or("Format specifier missing precision")?);
        }
        let mut chars = rest.chars();
        spec.kind = chars.next();
        if chars.next().is_some() { Err(None) } else { Ok(spec) }
    }
}

fn align(symbol: char) -> Option<Align> {
    match symbol {
        '<' => Some(Align::Left),
        '>' => Some(Align::Right),
        '^' => Some(Align::Center),
        '=' => Some(Align::AfterSign),
        _ => None,
    }
}

/// Steps over an ASCII symbol, if it comes next.
#[inline(always)]
pub fn take_byte(rest: &mut &str, symbol: u8) -> bool {
    let is_next = rest.as_bytes().first() == Some(&symbol);
    if is_next {
        *rest = &rest[1..];
    }
    is_next
}

#[inline(always)]
fn number(rest: &mut &str) -> Result<Option<usize>, &'static str> {
    let digits;
    (digits, *rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    if digits.is_empty() {
        return Ok(None);
    }
    digits
        .parse::<isize>()
        .map(|number| Some(number as usize))
        .map_err(|_| "Too many decimal digits in format string")
}
