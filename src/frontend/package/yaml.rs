//! The plain subset of YAML that a package may use, as JSON values that know their places.

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Marker, Parser, ScalarStyle, ScanError, StrInput};

use crate::frontend::{Diagnostic, Span};

const MAX_DEPTH: usize = 100;

pub struct Document {
    value: Value,
    place: Place,
}

/// Where a value is. Its children are in the order of the value's.
#[derive(Default)]
struct Place {
    key: Option<Span>,
    value: Span,
    children: Vec<Place>,
}

/// A value in a document. A step to something that is not there stays where it is, so a
/// diagnostic always has a place.
#[derive(Clone, Copy)]
pub struct At<'a> {
    pub value: &'a Value,
    place: &'a Place,
}

impl Document {
    pub fn root(&self) -> At<'_> {
        At { value: &self.value, place: &self.place }
    }
}

impl At<'_> {
    pub fn get(self, key: &str) -> Self {
        let mut entries = self.value.as_object().into_iter().flatten().zip(&self.place.children);
        entries.find(|((name, _), _)| *name == key).map_or(self, |((_, value), place)| Self { value, place })
    }

    pub fn item(self, index: usize) -> Self {
        let item = self.value.get(index).zip(self.place.children.get(index));
        item.map_or(self, |(value, place)| Self { value, place })
    }

    /// Follows a JSON pointer whose keys need no escapes.
    pub fn follow(self, pointer: &str) -> Self {
        pointer.split('/').skip(1).fold(self, |at, step| match step.parse() {
            Ok(index) if at.value.is_array() => at.item(index),
            _ => at.get(step),
        })
    }

    /// A scalar on one line is shown itself, and anything else by its key or its first entry.
    pub fn span(self) -> Span {
        let is_short = match self.value {
            Value::String(text) => !text.is_empty() && !text.contains('\n'),
            value => value.is_number() || value.is_boolean(),
        };
        if is_short { self.place.value } else { self.key_span() }
    }

    pub fn key_span(self) -> Span {
        self.place.key.or_else(|| self.place.children.first()?.key).unwrap_or(self.place.value)
    }

    pub fn error(self, code: &'static str, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(code, self.span(), message)
    }
}

/// None if the text cannot be read to its end. A tag, an anchor or a repeated key is only reported.
pub fn parse(text: &str, diagnostics: &mut Vec<Diagnostic>) -> Option<Document> {
    let mut reader = Reader { parser: Parser::new_from_str(text), diagnostics };
    reader.document().map_err(|fatal| diagnostics.push(*fatal)).ok()
}

struct Reader<'t, 'd> {
    parser: Parser<'t, StrInput<'t>>,
    diagnostics: &'d mut Vec<Diagnostic>,
}

type Read<T> = Result<T, Box<Diagnostic>>;

fn refusal(span: Span, message: impl Into<String>, help: &str) -> Diagnostic {
    Diagnostic::error("invalid-yaml", span, message).with_help(help)
}

fn offset(marker: &Marker) -> usize {
    marker.byte_offset().unwrap_or(0)
}

fn syntax_error(error: &ScanError) -> Box<Diagnostic> {
    let at = offset(error.marker());
    let help =
        "use plain spaces to indent and after each `:`, and put text that holds `: ` or ` #` in quotes";
    refusal(Span::new(at, at), format!("this is not valid YAML: {}", error.info()), help).into()
}

impl<'t> Reader<'t, '_> {
    fn next(&mut self) -> Read<(Event<'t>, Span)> {
        loop {
            match self.parser.next() {
                Some(Ok((event, span)))
                    if event.is_node()
                        || matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. }) =>
                {
                    return Ok((event, Span::new(offset(&span.start), offset(&span.end))));
                }
                Some(Ok(_)) => {}
                Some(Err(error)) => return Err(syntax_error(&error)),
                None => {
                    return Err(refusal(Span::default(), "there is no YAML here", "write its fields").into());
                }
            }
        }
    }

    fn document(&mut self) -> Read<Document> {
        let (event, span) = self.next()?;
        let (value, place) = self.node(event, span, 0)?;
        for parsed in &mut self.parser {
            if let (Event::DocumentStart { .. }, span) = parsed.map_err(|error| syntax_error(&error))? {
                let span = Span::new(offset(&span.start), offset(&span.end));
                self.diagnostics.push(refusal(
                    span,
                    "a second YAML document begins here",
                    "keep one document in the file",
                ));
                break;
            }
        }
        Ok(Document { value, place })
    }

    fn node(&mut self, event: Event<'t>, span: Span, depth: usize) -> Read<(Value, Place)> {
        if depth > MAX_DEPTH {
            let message = format!("this is nested more than {MAX_DEPTH} levels deep");
            return Err(Diagnostic::error("too-large", span, message).into());
        }
        self.refuse_decorations(&event, span)?;
        let mut place = Place { value: span, ..Place::default() };
        let value = match event {
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } => {
                plain_scalar(&value).unwrap_or_else(|| value.into())
            }
            Event::Scalar { value, .. } => value.into(),
            Event::SequenceStart { .. } => self.sequence(&mut place.children, depth)?.into(),
            _ => self.mapping(&mut place.children, depth)?.into(),
        };
        Ok((value, place))
    }

    fn refuse_decorations(&mut self, event: &Event<'_>, span: Span) -> Read<()> {
        const WRITE_IT_OUT: &str = "write the value out in each place";
        if event.is_alias() {
            return Err(refusal(span, "a package may not use YAML aliases", WRITE_IT_OUT).into());
        }
        if event.anchor_id().is_some() {
            self.diagnostics.push(refusal(span, "a package may not use YAML anchors", WRITE_IT_OUT));
        }
        if event.tag().is_some() {
            self.diagnostics.push(refusal(span, "a package may not use YAML tags", "remove the `!` tag"));
        }
        Ok(())
    }

    fn sequence(&mut self, places: &mut Vec<Place>, depth: usize) -> Read<Vec<Value>> {
        let mut items = Vec::new();
        while let (event, span) = self.next()?
            && event.is_node()
        {
            let (item, place) = self.node(event, span, depth + 1)?;
            items.push(item);
            places.push(place);
        }
        Ok(items)
    }

    fn mapping(&mut self, places: &mut Vec<Place>, depth: usize) -> Read<Map<String, Value>> {
        let mut entries = Map::new();
        while let (event, key_span) = self.next()?
            && event.is_node()
        {
            self.refuse_decorations(&event, key_span)?;
            let Event::Scalar { value: key, .. } = event else {
                let help = "put text that begins with `{` or `[` in quotes";
                return Err(refusal(key_span, "a key must be plain text", help).into());
            };
            let (event, span) = self.next()?;
            let (value, place) = self.node(event, span, depth + 1)?;
            if entries.contains_key(&*key) {
                self.diagnostics.push(refusal(
                    key_span,
                    format!("duplicate key `{key}`"),
                    "keep one of the two",
                ));
            } else {
                entries.insert(key.into_owned(), value);
                places.push(Place { key: Some(key_span), ..place });
            }
        }
        Ok(entries)
    }
}

/// YAML 1.2's core schema, in which `on` and `no` are text. None for text.
fn plain_scalar(text: &str) -> Option<Value> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "true" | "True" | "TRUE" => Some(true.into()),
        "false" | "False" | "FALSE" => Some(false.into()),
        _ if let Some(digits) = text.strip_prefix("0x") => {
            u64::from_str_radix(digits, 16).ok().map(Value::from)
        }
        _ if let Some(digits) = text.strip_prefix("0o") => {
            u64::from_str_radix(digits, 8).ok().map(Value::from)
        }
        _ if let Ok(whole) = text.parse::<i64>() => Some(whole.into()),
        _ => {
            let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
            let is_whole = number.fract() == 0.0 && number.abs() < 2f64.powi(53);
            Some(if is_whole { (number as i64).into() } else { number.into() })
        }
    }
}
