//! Reads a profile as people really write one. Whatever leaves a limit in doubt makes it unusable.

use serde_json::Value;

use super::fields::{Field, Key, scalar, split_fields};
use super::tool_names::{is_absent_tool, resolve, resolve_all};
use super::{Profile, UnknownTool};

const MOST_TURNS: f64 = 1000.0;

/// The error says what to change in the file.
pub(super) fn parse(name: &str, text: &str) -> Result<Profile, String> {
    let mut lines = text.trim_start_matches('\u{feff}').trim_start().lines();
    match lines.next().map(str::trim_end) {
        Some("---") => {}
        Some(line) if line.starts_with("---\r") => {
            return Err("its lines end with CR alone; save it with LF or CRLF".to_owned());
        }
        _ => return Err("it must begin with front matter between `---` lines".to_owned()),
    }
    let lines: Vec<_> = lines.collect();
    let end = lines.iter().position(|line| line.trim_end() == "---");
    let end = end.ok_or("its front matter has no closing `---`")?;
    apply_front_matter(Profile::new(name, lines[end + 1..].join("\n").trim()), &lines[..end])
}

fn apply_front_matter(mut profile: Profile, lines: &[&str]) -> Result<Profile, String> {
    let fields = split_fields(lines);
    let field = |key| {
        let mut found = fields.iter().filter(|field| field.key == key);
        match (found.next(), found.next()) {
            (first, None) => Ok(first.map(|field| field.raw.as_str())),
            (_, Some(second)) => Err(format!("`{}` is given twice", second.title)),
        }
    };
    if field(Key::Name)?.is_none_or(|name| name.trim().is_empty()) {
        return Err(format!("its front matter needs `name: {}`", profile.name));
    }
    profile.description = field(Key::Description)?.map(description).unwrap_or_default();
    profile.model = field(Key::Model)?.map(scalar).filter(|model| !model.is_empty()).map(String::from);
    if let Some(effort) = field(Key::Effort)?.map(scalar).filter(|effort| !effort.is_empty()) {
        match effort.to_ascii_lowercase().parse() {
            Ok(effort) => profile.effort = Some(effort),
            Err(cause) => profile.notes.push(format!("`effort` is ignored: {cause}")),
        }
    }
    profile.is_isolated = field(Key::Isolation)?.map_or(Ok(false), is_isolated)?;
    profile.max_turns = turns(field(Key::MaxTurns)?.unwrap_or_default())?;
    match field(Key::Tools)? {
        Some(raw) => profile.tools = allowed_tools(&tool_names(raw)?, &mut profile.notes),
        None => refuse_stray_list(lines, "tools")?,
    }
    match field(Key::DeniedTools)? {
        Some(raw) => profile.denied_tools = denied_tools(&tool_names(raw)?, &mut profile.notes)?,
        None => refuse_stray_list(lines, "disallowedTools")?,
    }
    if field(Key::Isolation)?.is_none() && lines.iter().any(|line| line.trim() == "isolation: worktree") {
        return Err("write `isolation: worktree` at the start of its line".to_owned());
    }

    let others: Vec<_> = fields.iter().filter(|field| field.key == Key::Other).collect();
    if let Some(Field { title, .. }) = others.iter().find(|field| field.would_limit()) {
        return Err(format!(
            "`{title}` would limit the agent, and kinflow cannot honour it; remove it, and set the limit with \
             `tools`, `disallowedTools`, `maxTurns` or `isolation`"
        ));
    }
    if !others.is_empty() {
        let titles: Vec<_> = others.iter().map(|field| format!("`{}`", field.title)).collect();
        profile.notes.push(format!("ignored fields: {}", titles.join(", ")));
    }
    Ok(profile)
}

fn is_isolated(raw: &str) -> Result<bool, String> {
    match scalar(raw).to_ascii_lowercase().as_str() {
        "worktree" => Ok(true),
        "" | "none" | "false" => Ok(false),
        other => Err(format!("`isolation` must be `worktree` or `none`, not {other:?}")),
    }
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
    let text = scalar(raw);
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

/// A part of a tool cannot be taken away, as there are too many ways to spell a command. So
/// `Bash(rm *)` takes the whole shell.
fn denied_tools(names: &[String], notes: &mut Vec<String>) -> Result<Vec<String>, String> {
    let tools = || names.iter().filter_map(|name| name.split('(').next()).filter(|name| *name != "none");
    if let Some(name) = tools().find(|name| resolve(name).is_empty() && !is_absent_tool(name)) {
        return Err(format!("in `disallowedTools`, {}", UnknownTool::new(name)));
    }
    let parts: Vec<_> = names.iter().map(String::as_str).filter(|name| name.contains('(')).collect();
    if !parts.is_empty() {
        notes.push(format!("each of these takes its whole tool away: {}", parts.join(", ")));
    }
    Ok(resolve_all(tools()))
}
