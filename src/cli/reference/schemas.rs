//! A JSON Schema as Markdown: a section for each kind of object, with a table of its fields.

use serde_json::Value;

use super::{code_list, paragraph, table};

pub fn page(title: &str, schema: &Value) -> String {
    let definitions = &schema["$defs"];
    let objects = entries(definitions).filter(|(_, definition)| is_object(definition));
    let sections =
        objects.map(|(name, definition)| section(&title_of(name, definition), definition, definitions));
    section(title, schema, definitions) + &sections.collect::<String>()
}

pub fn fields(schema: &Value, definitions: &Value) -> String {
    let rows = entries(&schema["properties"]).filter(|(_, field)| !is_tag(field)).map(|(name, field)| {
        let is_required = items(&schema["required"]).any(|required| required == name);
        let can_be_null = items(&field["type"])
            .chain(variants(field).map(|variant| &variant["type"]))
            .any(|name| name == "null");
        let or_null = if is_required && can_be_null { " or null" } else { "" };
        let meaning = Some(description(field)).filter(|text| !text.is_empty());
        let meaning =
            meaning.or_else(|| Some(description(referred(field, definitions)?.1))).unwrap_or_default();
        [
            format!("`{name}`{}", if is_required { "" } else { " (optional)" }),
            kind(field, definitions) + or_null,
            meaning,
        ]
    });
    table(["field", "value", "meaning"], rows)
}

/// Its alternatives. The schema of packages writes them as `if` and `then`, for an editor's sake.
pub fn variants(schema: &Value) -> impl Iterator<Item = &Value> {
    let cases = items(&schema["allOf"]).map(|case| &case["then"]);
    items(&schema["oneOf"]).chain(items(&schema["anyOf"])).chain(cases)
}

/// The first paragraph, without rustdoc's links. Later ones are about the Rust type.
pub fn description(schema: &Value) -> String {
    let first = schema["description"].as_str().and_then(|text| text.split("\n\n").next());
    first.unwrap_or_default().replace('\n', " ").replace("[`", "`").replace("`]", "`")
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn is_object(schema: &Value) -> bool {
    schema["properties"].is_object() || variants(schema).any(is_object)
}

/// Whether the field only says which variant its object is.
fn is_tag(field: &Value) -> bool {
    field["const"].is_string()
}

fn referred<'a>(schema: &'a Value, definitions: &'a Value) -> Option<(&'a str, &'a Value)> {
    let name = schema["$ref"].as_str()?.rsplit('/').next()?;
    Some((name, &definitions[name]))
}

fn title_of(name: &str, definition: &Value) -> String {
    definition["title"].as_str().unwrap_or(name).to_owned()
}

fn section(title: &str, schema: &Value, definitions: &Value) -> String {
    let mut text =
        format!("## {title}\n\n{}{}", paragraph(&description(schema)), fields(schema, definitions));
    for variant in variants(schema) {
        let (name, tag) = entries(&variant["properties"]).find(|(_, field)| is_tag(field)).unwrap();
        text += &format!("### `{name}`: {}\n\n{}", literal(&tag["const"]), paragraph(&description(variant)));
        if variant["$ref"].is_string() {
            text += &format!("It has the fields of {}.\n\n", kind(variant, definitions));
        }
        text += &fields(variant, definitions);
    }
    text
}

fn literal(value: &Value) -> String {
    format!("`{}`", value.to_string().trim_matches('"'))
}

/// What a field holds, in a few words.
fn kind(schema: &Value, definitions: &Value) -> String {
    if let Some((name, definition)) = referred(schema, definitions) {
        let title = title_of(name, definition);
        let anchor = title.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        return if is_object(definition) {
            format!("[{title}](#{anchor})")
        } else {
            kind(definition, definitions)
        };
    }
    let constants = schema.get("const").into_iter().chain(items(&schema["enum"])).map(literal);
    let others = variants(schema).filter(|variant| variant["type"] != "null");
    let alternatives = Vec::from_iter(constants.chain(others.map(|variant| kind(variant, definitions))));
    if !alternatives.is_empty() {
        return alternatives.join(" or ");
    }
    let types = schema["type"].as_str().into_iter().chain(items(&schema["type"]).filter_map(Value::as_str));
    let mut text = match types.filter(|name| *name != "null").collect::<Vec<_>>().join(" or ").as_str() {
        "array" => format!("list of {}", kind(&schema["items"], definitions)),
        "object" if is_object(schema) => {
            format!("object with {}", code_list(entries(&schema["properties"]).map(|(name, _)| name)))
        }
        "object" if schema["additionalProperties"].is_object() => {
            format!("map of names to {}", kind(&schema["additionalProperties"], definitions))
        }
        name => name.to_owned(),
    };
    text.extend(schema["pattern"].as_str().map(|pattern| format!(" matching `{pattern}`")));
    for (least, most, unit) in [
        ("minimum", "maximum", ""),
        ("minItems", "maxItems", " items"),
        ("minLength", "maxLength", " characters"),
    ] {
        match (schema[least].as_u64(), schema[most].as_u64()) {
            (Some(least), Some(most)) => text += &format!(", {least} to {most}{unit}"),
            (None, Some(most)) => text += &format!(", at most {most}{unit}"),
            (_, None) => {}
        }
    }
    text
}
