//! Cutting front matter into fields. As a whole it is often not YAML: a colon in the description
//! is enough.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Key {
    Name,
    Description,
    Tools,
    DeniedTools,
    MaxTurns,
    Model,
    Effort,
    Isolation,
    Other,
}

pub(super) struct Field {
    pub key: Key,
    /// The key as it is written.
    pub title: String,
    /// All that follows the colon, up to the next field.
    pub raw: String,
}

/// Descriptions often hold an example of a dialogue, whose lines look like fields.
const DIALOGUE_WORDS: [&str; 6] = ["user", "assistant", "context", "commentary", "example", "examples"];
/// A field with one of these in its name would limit an agent in some other program.
const LIMITING_PARTS: &str = "allow approval block budget denied deny disable exclud forbid hook isolat limit permission readonly restrict sandbox timeout";
/// A near miss of one of these is a limit too.
const LIMITING_KEYS: [&str; 4] = ["disallowedtools", "isolation", "maxturns", "permissionmode"];
/// The values of `permissionMode` that would only allow more. A project's file cannot.
const LENIENT_MODES: [&str; 4] = ["default", "acceptedits", "auto", "bypasspermissions"];

fn normalized(word: &str) -> String {
    word.to_ascii_lowercase().replace(['-', '_'], "")
}

impl Key {
    fn of(title: &str) -> Self {
        match normalized(title).as_str() {
            "name" => Self::Name,
            "description" => Self::Description,
            "tools" | "allowedtools" => Self::Tools,
            "disallowedtools" => Self::DeniedTools,
            "maxturns" => Self::MaxTurns,
            "model" => Self::Model,
            "effort" => Self::Effort,
            "isolation" => Self::Isolation,
            _ => Self::Other,
        }
    }
}

impl Field {
    /// Whether ignoring it could let an agent do more than its author meant.
    pub fn would_limit(&self) -> bool {
        let (key, value) = (normalized(&self.title), normalized(scalar(&self.raw)));
        let is_empty = self.raw.trim().is_empty() || ["[]", "{}", "null", "none"].contains(&value.as_str());
        let is_switched_off = value == "false" && !key.contains("allow");
        let is_lenient = key == "permissionmode" && LENIENT_MODES.contains(&value.as_str());
        let is_a_limit = LIMITING_PARTS.split(' ').any(|part| key.contains(part))
            || key.starts_with("max")
            || LIMITING_KEYS.iter().any(|known| strsim::damerau_levenshtein(&key, known) <= 2);
        // It says who may start the agent, and a script that names it does so on the user's behalf.
        is_a_limit && !is_empty && !is_switched_off && !is_lenient && key != "disablemodelinvocation"
    }
}

/// A line that opens no field continues the last one.
pub(super) fn split_fields(lines: &[&str]) -> Vec<Field> {
    let mut fields: Vec<Field> = Vec::new();
    for line in lines {
        let is_in_description = fields.last().is_some_and(|field| field.key == Key::Description);
        let is_dialogue =
            |title: &str| is_in_description && DIALOGUE_WORDS.contains(&normalized(title).as_str());
        if let Some((title, raw)) = opened_field(line).filter(|(title, _)| !is_dialogue(title)) {
            fields.push(Field { key: Key::of(title), title: title.to_owned(), raw: raw.to_owned() });
        } else if let Some(field) = fields.last_mut() {
            field.raw.extend(["\n", line]);
        }
    }
    fields
}

fn opened_field(line: &str) -> Option<(&str, &str)> {
    let (word, raw) = line.split_once(':')?;
    let is_key = word.starts_with(|first: char| first.is_alphabetic() || first == '"' || first == '\'')
        && !word.trim_end().contains([' ', ',', '(']);
    is_key.then(|| (word.trim().trim_matches(['"', '\'']), raw))
}

/// The `name` in these lines of front matter.
pub(super) fn declared_name<'a>(lines: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let (_, raw) = lines.filter_map(opened_field).find(|(title, _)| title.eq_ignore_ascii_case("name"))?;
    Some(scalar(raw)).filter(|name| !name.is_empty())
}

/// A value of one line, without its quotes and its comment.
pub(super) fn scalar(raw: &str) -> &str {
    let line = raw.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
    line.and_then(|line| line.split(" #").next()).unwrap_or_default().trim().trim_matches(['"', '\''])
}
