//! Reads a profile as people really write one.
//!
//! The front matter is often not YAML as a whole (a colon in the description is enough), so it is
//! cut into fields first. Whatever leaves the allow-list in doubt makes the file broken.

use serde_json::Value;

use super::Profile;
use super::tool_names::{resolve, resolve_all};

const MOST_TURNS: f64 = 1000.0;

pub(super) enum Refusal {
    /// As if the file were not there.
    Skipped(&'static str),
    Broken(String),
}

#[derive(Clone, Copy, PartialEq)]
enum Key {
    Name,
    Description,
    Tools,
    DeniedTools,
    MaxTurns,
    Other,
}

impl Key {
    fn of(word: &str) -> Self {
        match word.trim().trim_matches(['"', '\'']).to_ascii_lowercase().replace(['-', '_'], "").as_str() {
            "name" => Self::Name,
            "description" => Self::Description,
            "tools" | "allowedtools" => Self::Tools,
            "disallowedtools" => Self::DeniedTools,
            "maxturns" => Self::MaxTurns,
            _ => Self::Other,
        }
    }
}

pub(super) fn is_valid_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
}

pub(super) fn parse(name: &str, text: &str, notes: &mut Vec<String>) -> Result<Profile, Refusal> {
    let mut lines = text.trim_start_matches('\u{feff}').trim_start().lines();
    match lines.next().map(str::trim_end) {
        Some("---") => {}
        Some("+++") => return Err(Refusal::Skipped("write its front matter between `---` lines, not `+++`")),
        Some(line) if line.starts_with("---\r") => {
            return Err(Refusal::Broken("its lines end with CR alone; save it with LF or CRLF".to_owned()));
        }
        _ => return Err(Refusal::Broken("it must begin with front matter between `---` lines".to_owned())),
    }
    let lines: Vec<_> = lines.collect();
    let end = lines.iter().position(|line| line.trim_end() == "---");
    let end = end.ok_or_else(|| Refusal::Broken("its front matter has no closing `---`".to_owned()))?;
    let profile = Profile::new(name, lines[end + 1..].join("\n").trim());
    apply_front_matter(profile, &lines[..end], notes).map_err(Refusal::Broken)
}

fn apply_front_matter(
    mut profile: Profile,
    lines: &[&str],
    notes: &mut Vec<String>,
) -> Result<Profile, String> {
    let fields = split_fields(lines);
    let field = |key, title| {
        let mut found = fields.iter().filter(|(each, _)| *each == key).map(|(_, raw)| raw.as_str());
        match (found.next(), found.next()) {
            (first, None) => Ok(first),
            _ => Err(format!("`{title}` is given twice")),
        }
    };
    if field(Key::Name, "name")?.is_none_or(|name| name.trim().is_empty()) {
        return Err(format!("its front matter needs `name: {}`", profile.name));
    }
    if let Some(raw) = field(Key::Description, "description")? {
        profile.description = description(raw);
    }
    if let Some(raw) = field(Key::MaxTurns, "max-turns")? {
        profile.max_turns = turns(raw)?;
    }
    match field(Key::Tools, "tools")? {
        Some(raw) => profile.tools = allowed_tools(&tool_names(raw)?, notes),
        None => refuse_stray_list(lines, "tools")?,
    }
    match field(Key::DeniedTools, "disallowedTools")? {
        // A part of a tool cannot be taken away, so `Bash(rm:*)` takes the whole shell.
        Some(raw) => {
            let names = tool_names(raw)?;
            let names = || names.iter().filter_map(|name| name.split('(').next());
            let unknown: Vec<_> = names().filter(|name| resolve(name).is_empty()).collect();
            if !unknown.is_empty() {
                notes.push(format!("unknown tools take nothing away: {}", unknown.join(", ")));
            }
            profile.denied_tools = resolve_all(names());
        }
        None => refuse_stray_list(lines, "disallowedTools")?,
    }
    Ok(profile)
}

/// Each field with the text after its colon. A line that opens no field continues the last one.
fn split_fields(lines: &[&str]) -> Vec<(Key, String)> {
    let is_key = |word: &str| {
        word.starts_with(|first: char| first.is_alphabetic() || first == '"' || first == '\'')
            && !word.trim_end().contains([' ', ',', '('])
    };
    let mut fields: Vec<(Key, String)> = Vec::new();
    for line in lines {
        if let Some((word, rest)) = line.split_once(':').filter(|(word, _)| is_key(word)) {
            fields.push((Key::of(word), rest.to_owned()));
        } else if let Some((_, raw)) = fields.last_mut() {
            raw.push('\n');
            raw.push_str(line);
        }
    }
    fields
}

/// A list that is misspelt or indented would pass for an absent one, which allows everything.
fn refuse_stray_list(lines: &[&str], key: &str) -> Result<(), String> {
    for line in lines {
        let (word, rest) = line.trim_start().split_once([':', '=', ' ']).unwrap_or_default();
        let has_separator = line.trim_start()[word.len()..].trim_start().starts_with([':', '=']);
        let names_a_tool = rest.split([',', ' ']).next().is_some_and(|name| !resolve(name).is_empty());
        let is_near = strsim::damerau_levenshtein(&word.to_ascii_lowercase(), &key.to_ascii_lowercase()) <= 1;
        if is_near && (has_separator || names_a_tool) {
            return Err(format!("write `{key}:` at the start of the line {:?}", line.trim()));
        }
    }
    Ok(())
}

fn yaml(raw: &str) -> Option<Value> {
    let mut document: Value = serde_saphyr::from_str(&format!("field: {raw}\n")).ok()?;
    Some(document.get_mut("field")?.take())
}

fn description(raw: &str) -> String {
    if raw.trim_start().starts_with(['"', '\'', '|', '>'])
        && let Some(Value::String(text)) = yaml(raw)
    {
        return text.trim().to_owned();
    }
    raw.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn turns(raw: &str) -> Result<u32, String> {
    let text = raw.split('#').next().unwrap_or_default().trim().trim_matches(['"', '\'']);
    match text.parse::<f64>() {
        Ok(count) if !count.is_nan() => Ok(count.clamp(1.0, MOST_TURNS) as u32),
        _ if text.is_empty() => Ok(super::DEFAULT_TURNS),
        _ => Err(format!("`max-turns` must be a number, not {text:?}")),
    }
}

fn tool_names(raw: &str) -> Result<Vec<String>, String> {
    let unreadable = || "write a list of tools as `Read, Grep`, or one to a line after `- `".to_owned();
    let plain = raw.trim().chars().all(|each| each.is_alphanumeric() || "_, *".contains(each));
    let texts = match if plain { Some(raw.into()) } else { yaml(raw) }.ok_or_else(unreadable)? {
        Value::Null => Vec::new(),
        Value::Array(items) => items,
        other => vec![other],
    };
    let mut names = Vec::new();
    for text in &texts {
        let mut depth = 0_u32;
        let parts = text.as_str().ok_or_else(unreadable)?.split(|each: char| {
            depth = (depth + u32::from(each == '(')).saturating_sub(u32::from(each == ')'));
            depth == 0 && (each == ',' || each.is_whitespace())
        });
        names.extend(parts.filter(|name| !name.is_empty()).map(String::from));
    }
    Ok(names)
}

fn allowed_tools(names: &[String], notes: &mut Vec<String>) -> Option<Vec<String>> {
    if names.is_empty() || names == ["*"] {
        return None;
    }
    if names == ["none"] {
        return Some(Vec::new());
    }
    let unknown: Vec<_> = names.iter().map(String::as_str).filter(|name| resolve(name).is_empty()).collect();
    if !unknown.is_empty() {
        notes.push(format!("unknown tools grant nothing: {}", unknown.join(", ")));
    }
    Some(resolve_all(names.iter().map(String::as_str)))
}
