use super::{Context, Rule, a_value_of, suggestion};
use crate::frontend::{
    Span,
    flow::{Atom, Field, Snapshot},
    nearest,
};

pub static RULE: Rule = Rule {
    code: "invalid-schema",
    summary: "a `schema` that is not a valid JSON Schema",
    explanation: "It checks the keywords' types and values, and local `$ref`s. A misspelt keyword, a required key\n\
        that `properties` lacks, and a dict with no keyword at all are valid JSON Schema that checks less\n\
        than was meant, and are warnings.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"SCHEMA = {"type": "object", "properties": {"risks": {"type": "list"}}, "required": ["risks"]}

async def main():
    answer = await agent("List the risks.", {"schema": SCHEMA})
    return str(len(answer["risks"]))
"#;

const MENDED: &str = r#"SCHEMA = {"type": "object", "properties": {"risks": {"type": "array"}}, "required": ["risks"]}

async def main():
    answer = await agent("List the risks.", {"schema": SCHEMA})
    return str(len(answer["risks"]))
"#;

const TYPES: [&str; 7] = ["object", "array", "string", "integer", "number", "boolean", "null"];

/// What a keyword's value must be.
#[derive(Clone, Copy, PartialEq)]
enum Takes {
    Types,
    Schema,
    Schemas,
    SchemasByName,
    Names,
    Reference,
    List,
    Size,
    Number,
    Text,
    Flag,
    Anything,
}

const KEYWORDS: &[(Takes, &str)] = &[
    (Takes::Types, "type"),
    (Takes::SchemasByName, "properties patternProperties dependentSchemas $defs definitions"),
    (Takes::Names, "required"),
    (Takes::Schema, "items additionalProperties contains not if then else propertyNames"),
    (Takes::Schema, "unevaluatedItems unevaluatedProperties"),
    (Takes::List, "enum examples"),
    (Takes::Text, "description title pattern format $schema $id $comment $anchor"),
    (Takes::Schemas, "anyOf oneOf allOf prefixItems"),
    (Takes::Reference, "$ref"),
    (
        Takes::Size,
        "minItems maxItems minLength maxLength minProperties maxProperties minContains maxContains",
    ),
    (Takes::Number, "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf"),
    (Takes::Flag, "uniqueItems deprecated readOnly writeOnly"),
    (Takes::Anything, "const default example dependentRequired dependencies additionalItems nullable id"),
];

fn keywords() -> impl Iterator<Item = (Takes, &'static str)> {
    KEYWORDS.iter().flat_map(|&(takes, names)| names.split(' ').map(move |name| (takes, name)))
}

fn check(context: &mut Context<'_>) {
    for (fact, options) in context.options() {
        if let Some(Field { content: root, is_certain, .. }) = options.field("schema")
            && root.value.all(|atom| matches!(atom, Atom::Dict(..)))
            && !context.is_full()
        {
            // Older drafts allow other forms.
            let is_certain = fact.is_certain && *is_certain && root.get("$schema").is_none();
            Checker { context, root, is_certain }.schema(root);
        }
    }
}

struct Checker<'a, 'c> {
    context: &'c mut Context<'a>,
    root: &'a Snapshot,
    is_certain: bool,
}

impl Checker<'_, '_> {
    fn invalid(&mut self, span: Span, message: String, help: impl Into<String>) {
        self.context.report(self.is_certain, span, message, help);
    }

    fn schema(&mut self, schema: &Snapshot) {
        if let Some(found) = schema.value.misfit(|atom| matches!(atom, Atom::Dict(..) | Atom::Bool(_))) {
            let message = format!("a schema is a dict, not {}", a_value_of(found));
            return self.invalid(schema.span, message, "write it as in `{\"type\": \"string\"}`");
        }
        let mut has_keyword = false;
        for field in &schema.entries {
            if let Some((takes, _)) = keywords().find(|(_, name)| *name == &*field.key) {
                has_keyword = true;
                let outer = self.is_certain;
                self.is_certain &= field.is_certain;
                self.keyword(schema, &field.key, takes, &field.content);
                self.is_certain = outer;
            } else if !field.key.starts_with("x-")
                && let Some(similar) = nearest(&field.key, keywords().map(|(_, name)| name))
            {
                let message = format!("JSON Schema has no keyword `{}`, so it checks nothing", field.key);
                self.context.report(false, field.key_span, message, format!("did you mean `{similar}`?"));
            }
        }
        if !has_keyword && schema.is_complete && !schema.entries.is_empty() {
            let help = r#"write it as in `{"type": "object", "properties": {"name": {"type": "string"}}}`"#;
            let python_type = schema
                .entries
                .iter()
                .find(|field| field.is_certain && field.content.value.all(Atom::is_callable));
            match python_type {
                Some(field) => {
                    self.invalid(field.content.span, "a schema cannot hold a Python type".into(), help)
                }
                None => drop(self.context.report(
                    false,
                    schema.span,
                    "this has no JSON Schema keyword, so any answer meets it".into(),
                    help,
                )),
            }
        }
    }

    fn keyword(&mut self, schema: &Snapshot, keyword: &str, takes: Takes, content: &Snapshot) {
        let is_list = |atom: &Atom| matches!(atom, Atom::List(_, "list" | "tuple"));
        let is_text = |atom: &Atom| matches!(atom, Atom::Str(_));
        let (fits, wanted): (&dyn Fn(&Atom) -> bool, _) = match takes {
            Takes::Schema if keyword == "items" && self.root.get("$schema").is_some() => return,
            Takes::Schema => return self.schema(content),
            Takes::Anything => return,
            Takes::Types => {
                (&move |atom| is_text(atom) || is_list(atom), "a type's name in quotes, such as \"string\"")
            }
            Takes::Schemas => (&is_list, "a list of schemas"),
            Takes::SchemasByName => (&|atom| matches!(atom, Atom::Dict(..)), "a dict from names to schemas"),
            Takes::Names => (&is_list, "a list of the keys' names, beside `properties`"),
            Takes::List => (&is_list, "a list"),
            Takes::Size => (
                &|atom| matches!(atom, Atom::Int(None | Some(0..)) | Atom::Other("float")),
                "a whole number from 0 up",
            ),
            Takes::Number => (&|atom| matches!(atom, Atom::Int(_) | Atom::Other("float")), "a number"),
            Takes::Text | Takes::Reference => (&is_text, "a string"),
            Takes::Flag => (&|atom| matches!(atom, Atom::Bool(_)), "True or False"),
        };
        if content.value.misfit(fits).is_some() {
            let message = format!("`{keyword}` cannot be {}", self.context.quoted(content.span));
            return self.invalid(content.span, message, format!("write {wanted}"));
        }
        let is_empty_list = content.value.all(is_list) && content.is_complete && content.items.is_empty();
        match takes {
            Takes::Types | Takes::Schemas if is_empty_list => {
                self.invalid(content.span, format!("`{keyword}` cannot be empty"), format!("write {wanted}"))
            }
            Takes::Names if content.items.iter().any(|name| name.value.misfit(is_text).is_some()) => self
                .invalid(
                    content.span,
                    "`required` holds something that is no string".into(),
                    format!("write {wanted}"),
                ),
            Takes::Text if keyword == "pattern" => self.pattern(content),
            Takes::Types => {
                std::iter::once(content).chain(&content.items).for_each(|name| self.type_name(name))
            }
            Takes::Schemas => content.items.iter().for_each(|inner| self.schema(inner)),
            Takes::SchemasByName => {
                for field in &content.entries {
                    if &*field.key == "required" && field.content.value.all(is_list) {
                        self.invalid(
                            field.key_span,
                            format!("`required` is inside `{keyword}`"),
                            format!("move it out, beside `{keyword}`"),
                        );
                    } else {
                        self.schema(&field.content);
                    }
                }
            }
            Takes::Names => self.required(schema, content),
            Takes::Reference => self.reference(content),
            _ => {}
        }
    }

    fn type_name(&mut self, name: &Snapshot) {
        let Some(text) = name.value.exact_str().filter(|text| !TYPES.contains(text)) else { return };
        let meant = match text {
            "str" | "text" => Some("string"),
            "int" => Some("integer"),
            "float" | "double" => Some("number"),
            "bool" => Some("boolean"),
            "list" => Some("array"),
            "dict" | "obj" | "map" => Some("object"),
            _ => None,
        };
        let help = meant.map_or_else(
            || suggestion(text, TYPES, "the types are"),
            |meant| format!("did you mean `{meant}`?"),
        );
        self.invalid(name.span, format!("JSON Schema has no type `{text}`"), help);
    }

    /// Only a warning, since JSON Schema's dialect differs a little from this parser's.
    fn pattern(&mut self, pattern: &Snapshot) {
        if let Some(Err(error)) = pattern.value.exact_str().map(fancy_regex::Expr::parse_tree) {
            self.context.report(
                false,
                pattern.span,
                format!("this is no regular expression: {error}"),
                "put `\\` before a bracket that is only text",
            );
        }
    }

    fn required(&mut self, schema: &Snapshot, names: &Snapshot) {
        let is_extended = ["allOf", "anyOf", "oneOf", "$ref", "patternProperties"]
            .iter()
            .any(|key| schema.get(key).is_some());
        let Some(properties) =
            schema.get("properties").filter(|properties| properties.is_complete && !is_extended)
        else {
            return;
        };
        for name in names
            .items
            .iter()
            .filter_map(|name| name.value.exact_str())
            .filter(|name| properties.get(name).is_none())
        {
            let help = suggestion(
                name,
                properties.entries.iter().map(|field| &*field.key),
                "declare it, or require one of",
            );
            self.context.report(
                false,
                names.span,
                format!("`{name}` is required, but is not in `properties`"),
                help,
            );
        }
    }

    fn reference(&mut self, reference: &Snapshot) {
        let Some(pointer) = reference.value.exact_str() else { return };
        let Some(path) = pointer.strip_prefix("#/").filter(|path| !path.contains(['~', '%'])) else { return };
        let mut holder = self.root;
        for name in path.split('/') {
            holder = match holder.get(name) {
                Some(inner) => inner,
                None if holder.is_complete && holder.items.is_empty() => {
                    let similar = nearest(name, holder.entries.iter().map(|field| &*field.key));
                    let help = similar
                        .map_or(format!("define `{name}`"), |similar| format!("did you mean `{similar}`?"));
                    return self.invalid(reference.span, format!("`{pointer}` points at nothing"), help);
                }
                None => return,
            };
        }
    }
}
