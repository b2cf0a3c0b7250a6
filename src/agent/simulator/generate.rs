//! Generates a value that meets a schema.
//!
//! The keywords that say how to build a value are gathered and obeyed. Those that only rule values
//! out (`not`, the exclusivity of `oneOf`) are met by validating and replacing what fails.

use fastrand::Rng;
use serde_json::{Map, Value};

use super::text;
use crate::agent::Schema;

const ATTEMPTS: u32 = 200;
/// From this depth on only what is required is built, which ends a recursive schema.
const RICH_DEPTH: u32 = 6;
const EXACT_INTEGERS: f64 = 9e15;
const DEEPEST: u32 = 64;
/// Schema nodes visited and text built for one answer, over all attempts.
const FUEL: usize = 400_000;
const BYTES_PER_FUEL: usize = 8;

/// A valid value, or else the text of the last one tried.
pub(super) fn value_for(schema: &Schema, dice: &mut Rng) -> Result<Value, String> {
    let mut generator = Generator { root: schema.value(), dice, attempt: 0, fuel: FUEL };
    let mut kept = Value::Null;
    while generator.attempt < ATTEMPTS && generator.fuel > 0 {
        let fresh = generator.value(&[schema.value()], "text", 0);
        if generator.attempt == 0 {
            kept = fresh;
        } else {
            // Only the parts that fail are replaced: forty of them would never all pass at once.
            for pointer in schema.failing_parts(&kept) {
                if let (Some(part), Some(new)) = (kept.pointer_mut(&pointer), fresh.pointer(&pointer)) {
                    *part = new.clone();
                }
            }
            if !schema.accepts(&kept) && schema.accepts(&fresh) {
                return Ok(fresh);
            }
        }
        if schema.accepts(&kept) {
            return Ok(kept);
        }
        generator.attempt += 1;
    }
    Err(kept.to_string())
}

struct Generator<'a> {
    root: &'a Value,
    dice: &'a mut Rng,
    /// The first attempt builds the fullest value; later ones vary more.
    attempt: u32,
    fuel: usize,
}

/// The schemas that one value must meet together, with references and choices resolved.
#[derive(Default)]
struct Constraints<'a>(Vec<&'a Map<String, Value>>);

impl<'a> Constraints<'a> {
    fn all(&self, keyword: &str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter_map(move |schema| schema.get(keyword))
    }

    fn has_any(&self, keywords: &[&str]) -> bool {
        keywords.iter().any(|keyword| self.all(keyword).next().is_some())
    }

    fn highest(&self, keyword: &str) -> Option<f64> {
        self.all(keyword).filter_map(Value::as_f64).reduce(f64::max)
    }

    fn lowest(&self, keyword: &str) -> Option<f64> {
        self.all(keyword).filter_map(Value::as_f64).reduce(f64::min)
    }

    fn sizes(&self, least: &str, most: &str) -> (usize, usize) {
        (self.highest(least).unwrap_or(0.0) as usize, self.lowest(most).unwrap_or(f64::MAX) as usize)
    }

    fn allows_type(&self, name: &str) -> bool {
        let covers = |listed: &Value| listed == name || (name == "integer" && listed == "number");
        self.all("type")
            .all(|types| types.as_array().map_or_else(|| covers(types), |list| list.iter().any(covers)))
    }

    /// The schemas of the property `name`.
    fn of_property(&self, name: &str) -> Vec<&'a Value> {
        let mut schemas = Vec::new();
        for schema in &self.0 {
            let before = schemas.len();
            schemas.extend(schema.get("properties").and_then(|properties| properties.get(name)));
            let patterns = schema.get("patternProperties").and_then(Value::as_object).into_iter().flatten();
            let matches = |pattern| {
                fancy_regex::Regex::new(pattern).is_ok_and(|regex| regex.is_match(name).unwrap_or(false))
            };
            schemas.extend(patterns.filter(|(pattern, _)| matches(pattern.as_str())).map(|(_, each)| each));
            if schemas.len() == before {
                schemas.extend(schema.get("additionalProperties"));
            }
        }
        schemas
    }

    /// The schemas of the item at `index`.
    fn of_item(&self, index: usize) -> Vec<&'a Value> {
        let schemas =
            self.0.iter().filter_map(|schema| match (schema.get("prefixItems"), schema.get("items")) {
                (_, Some(Value::Array(tuple))) => tuple.get(index).or(schema.get("additionalItems")),
                (tuple, rest) => tuple.and_then(|tuple| tuple.get(index)).or(rest),
            });
        schemas.collect()
    }
}

fn forbids(schemas: &[&Value]) -> bool {
    schemas.iter().any(|schema| **schema == false)
}

impl<'a> Generator<'a> {
    fn spend(&mut self, fuel: usize) {
        self.fuel = self.fuel.saturating_sub(fuel);
    }

    fn copy(&mut self, value: &Value) -> Value {
        self.spend(value.to_string().len() / BYTES_PER_FUEL);
        value.clone()
    }

    fn value(&mut self, schemas: &[&'a Value], name: &str, depth: u32) -> Value {
        self.spend(1);
        if depth > DEEPEST || self.fuel == 0 {
            return Value::Null;
        }
        let mut constraints = Constraints::default();
        for schema in schemas {
            self.gather(schema, depth, 0, &mut constraints);
        }
        if let Some(constant) = constraints.all("const").next() {
            return self.copy(constant);
        }
        if let Some(choices) = constraints.all("enum").find_map(Value::as_array) {
            let others = || constraints.all("enum").filter_map(Value::as_array).skip(1);
            let start = self.dice.usize(..choices.len().max(1));
            let mut from_start = choices[start..].iter().chain(&choices[..start]);
            let choice = from_start.find(|choice| others().all(|list| list.contains(choice)));
            return choice.map(|choice| self.copy(choice)).unwrap_or_default();
        }
        match self.choose_type(&constraints, depth) {
            "object" => self.object(&constraints, depth),
            "array" => self.array(&constraints, name, depth),
            "string" => {
                let text = self.string(&constraints, name);
                self.spend(text.len() / BYTES_PER_FUEL);
                text.into()
            }
            "number" => self.number(&constraints, false),
            "integer" => self.number(&constraints, true),
            "boolean" => self.dice.bool().into(),
            _ => Value::Null,
        }
    }

    fn gather(&mut self, schema: &'a Value, depth: u32, hops: u32, into: &mut Constraints<'a>) {
        self.spend(1);
        let Some(keywords) = schema.as_object().filter(|_| hops < DEEPEST && self.fuel > 0) else { return };
        into.0.push(keywords);
        let list = |keyword| keywords.get(keyword).and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        let mut parts: Vec<_> = list("allOf").iter().collect();
        parts.extend(
            keywords.get("$ref").and_then(Value::as_str).and_then(|target| resolve(self.root, target)),
        );
        parts.extend(
            ["anyOf", "oneOf"].into_iter().filter_map(|keyword| self.choose_branch(list(keyword), depth)),
        );
        if let Some(condition) = keywords.get("if") {
            if self.dice.bool() {
                parts.extend([condition].into_iter().chain(keywords.get("then")));
            } else {
                parts.extend(keywords.get("else"));
            }
        }
        for part in parts {
            self.gather(part, depth, hops + 1, into);
        }
    }

    fn choose_branch(&mut self, branches: &'a [Value], depth: u32) -> Option<&'a Value> {
        let is_leaf = |branch: &&Value| {
            ["$ref", "properties", "items"].iter().all(|keyword| branch.get(keyword).is_none())
        };
        let leaves: Vec<_> =
            branches.iter().filter(|branch| depth >= RICH_DEPTH && is_leaf(branch)).collect();
        self.dice.choice(leaves).or_else(|| self.dice.choice(branches))
    }

    fn choose_type(&mut self, constraints: &Constraints<'a>, depth: u32) -> &'static str {
        const TYPES: [(&str, &[&str]); 7] = [
            (
                "object",
                &["properties", "required", "additionalProperties", "patternProperties", "minProperties"],
            ),
            ("array", &["items", "prefixItems", "minItems", "contains"]),
            ("number", &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"]),
            ("integer", &[]),
            ("string", &[]),
            ("boolean", &[]),
            ("null", &[]),
        ];
        if !constraints.has_any(&["type"]) && self.attempt < ATTEMPTS / 2 {
            let implied = TYPES.iter().find(|(_, keywords)| constraints.has_any(keywords));
            return implied.map_or(
                if depth == 0 && constraints.0.iter().all(|each| each.is_empty()) {
                    "object"
                } else {
                    "string"
                },
                |(name, _)| name,
            );
        }
        let mut allowed: Vec<_> =
            TYPES.iter().map(|(name, _)| *name).filter(|name| constraints.allows_type(name)).collect();
        if depth >= RICH_DEPTH && allowed.contains(&"null") {
            return "null";
        }
        if self.attempt == 0 && allowed.contains(&"number") {
            allowed.retain(|name| *name != "integer");
        }
        self.dice.choice(allowed).unwrap_or("null")
    }

    fn object(&mut self, constraints: &Constraints<'a>, depth: u32) -> Value {
        let strings = |list: &'a Value| list.as_array().into_iter().flatten().filter_map(Value::as_str);
        let (fewest, most) = constraints.sizes("minProperties", "maxProperties");
        let declared = || {
            constraints.all("properties").filter_map(Value::as_object).flat_map(Map::keys).map(String::as_str)
        };
        let mut names: indexmap::IndexSet<_> = constraints.all("required").flat_map(strings).collect();
        for name in declared() {
            let wanted =
                names.len() < fewest || (depth < RICH_DEPTH && (self.attempt < 3 || self.dice.bool()));
            if wanted && names.len() < most && !forbids(&constraints.of_property(name)) {
                names.insert(name);
            }
        }
        let mut index = 0;
        while let Some(&name) = names.get_index(index) {
            let dependencies = constraints.all("dependentRequired").chain(constraints.all("dependencies"));
            names.extend(dependencies.filter_map(|by_name| by_name.get(name)).flat_map(strings));
            index += 1;
        }
        let mut object = Map::new();
        for name in declared().filter(|name| names.contains(name)).chain(names.iter().copied()) {
            if !object.contains_key(name) {
                object.insert(name.to_owned(), self.value(&constraints.of_property(name), name, depth + 1));
            }
        }
        let is_mapping = object.is_empty()
            && depth < RICH_DEPTH
            && self.attempt < ATTEMPTS / 2
            && constraints
                .all("additionalProperties")
                .chain(constraints.all("patternProperties"))
                .any(Value::is_object);
        let size = fewest.max(if is_mapping { most.min(2) } else { 0 });
        for _ in 0..size.saturating_mul(8) {
            if object.len() >= size || self.fuel == 0 {
                break;
            }
            let name = self.property_name(constraints, depth);
            let value = self.value(&constraints.of_property(&name), "value", depth + 1);
            object.entry(name).or_insert(value);
        }
        object.into()
    }

    fn property_name(&mut self, constraints: &Constraints<'a>, depth: u32) -> String {
        let patterns: Vec<_> =
            constraints.all("patternProperties").filter_map(Value::as_object).flat_map(Map::keys).collect();
        let by_pattern = self.dice.choice(patterns).and_then(|pattern| text::matching(pattern, 4, self.dice));
        by_pattern.unwrap_or_else(|| {
            let name = self.value(&constraints.all("propertyNames").collect::<Vec<_>>(), "key", depth + 1);
            name.as_str().unwrap_or("key").to_owned()
        })
    }

    fn array(&mut self, constraints: &Constraints<'a>, name: &str, depth: u32) -> Value {
        let (fewest, most) = constraints.sizes("minItems", "maxItems");
        let tuples =
            constraints.all("prefixItems").chain(constraints.all("items")).filter_map(Value::as_array);
        let contained = constraints
            .all("contains")
            .next()
            .map_or(0, |_| constraints.highest("minContains").map_or(1, |count| count as usize));
        let usual = match tuples.map(Vec::len).max() {
            Some(length) => length,
            None if depth >= RICH_DEPTH || self.attempt > ATTEMPTS * 3 / 4 => 0,
            None => self.dice.usize(1..=3),
        };
        let unique = constraints.all("uniqueItems").any(|flag| *flag == true);
        let (mut items, mut seen) = (Vec::new(), std::collections::HashSet::new());
        let (length, mut repeats) = (usual.max(fewest).max(contained).min(most), 0);
        while items.len() < length && self.fuel > 0 && repeats < 32 + items.len() * 16 {
            let mut schemas = constraints.of_item(items.len());
            if forbids(&schemas) {
                break;
            }
            if items.len() < contained {
                schemas.extend(constraints.all("contains"));
            }
            // A later attempt draws from a wider range, which a long list of distinct items needs.
            let attempt = self.attempt;
            self.attempt = attempt.max(u32::from(repeats > 8));
            let item = self.value(&schemas, name, depth + 1);
            self.attempt = attempt;
            if unique && !seen.insert(item.to_string()) {
                repeats += 1;
            } else {
                items.push(item);
            }
        }
        items.into()
    }

    fn string(&mut self, constraints: &Constraints<'a>, name: &str) -> String {
        let (shortest, longest) = constraints.sizes("minLength", "maxLength");
        let patterns: Vec<_> = constraints.all("pattern").filter_map(Value::as_str).collect();
        let fits = |text: &String| (shortest..=longest).contains(&text.chars().count());
        let formatted = constraints
            .all("format")
            .find_map(Value::as_str)
            .and_then(|format| text::of_format(format, self.dice));
        if let Some(text) = formatted.filter(|text| fits(text) && (patterns.is_empty() || self.attempt == 0))
        {
            return text;
        }
        let Some(pattern) = self.dice.choice(patterns) else {
            return text::plain(name, shortest, longest, self.dice);
        };
        let mut text = String::new();
        for round in 0..32 {
            let reach = if round % 2 == 0 { shortest.saturating_mul(2).max(6) } else { shortest };
            text = text::matching(pattern, reach.min(longest).min(1 << 16) as u32, self.dice)
                .unwrap_or_default();
            self.spend(8 + text.len() / BYTES_PER_FUEL);
            if !pattern.ends_with('$') {
                text.extend((text.chars().count()..shortest.min(1 << 20)).map(|_| 'x'));
            } else if !pattern.starts_with('^') {
                text.insert_str(0, &"x".repeat(shortest.min(1 << 20).saturating_sub(text.chars().count())));
            }
            if (fits(&text) && !text.is_empty()) || self.fuel == 0 {
                break;
            }
        }
        text
    }

    fn number(&mut self, constraints: &Constraints<'a>, whole: bool) -> Value {
        // A float cannot hold such a bound, so the bound itself is the one safe value.
        let is_huge = |bound: &&Value| bound.as_f64().is_some_and(|bound| bound > EXACT_INTEGERS);
        if let Some(bound) = constraints.all("minimum").find(is_huge) {
            return bound.clone();
        }
        let multiples: Vec<_> = constraints.all("multipleOf").filter_map(Value::as_f64).collect();
        let above = constraints.highest("exclusiveMinimum");
        let below = constraints.lowest("exclusiveMaximum");
        let low = constraints.highest("minimum").into_iter().chain(above).reduce(f64::max);
        let high = constraints.lowest("maximum").into_iter().chain(below).reduce(f64::min);
        let mut step =
            if multiples.is_empty() { if whole { 1.0 } else { 0.01 } } else { multiples.iter().product() };
        if whole {
            step *= (1..=1000).map(f64::from).find(|times| (step * times).fract() == 0.0).unwrap_or(1.0);
        }
        let span = step.max(1.0) * if self.attempt == 0 { 9.0 } else { 10_000.0 };
        let (low, high) = match (low, high) {
            (Some(low), Some(high)) => (low, high),
            (Some(low), None) => (low, low + span),
            (None, Some(high)) if high > 1.0 => (0.0, high),
            (None, Some(high)) => (high - span, high),
            (None, None) if self.attempt < 3 => (1.0, 1.0 + span),
            (None, None) => (-span, span),
        };
        let inside = |number: f64| {
            (low..=high).contains(&number)
                && above.is_none_or(|bound| number > bound)
                && below.is_none_or(|bound| number < bound)
        };
        let (first, last) = ((low / step).ceil() as i64, (high / step).floor() as i64);
        // Rounded, since 3 * 0.1 is no multiple of 0.1 to a validator that reads decimals.
        let mut draw =
            || format!("{:.9}", self.dice.i64(first..=last.max(first)) as f64 * step).parse().unwrap_or(low);
        let number = (0..16).map(|_| draw()).find(|number| inside(*number)).unwrap_or(low / 2.0 + high / 2.0);
        if whole && number.abs() < i64::MAX as f64 { (number as i64).into() } else { number.into() }
    }
}

/// A reference by JSON pointer, `$anchor` or `$id`.
fn resolve<'a>(root: &'a Value, target: &str) -> Option<&'a Value> {
    let (document, fragment) = target.split_once('#').unwrap_or((target, ""));
    let base = if document.is_empty() { root } else { find(root, "$id", document)? };
    let decoded: String =
        url::form_urlencoded::parse(fragment.replace('+', "%2B").as_bytes()).map(|(text, _)| text).collect();
    base.pointer(&decoded).or_else(|| find(base, "$anchor", fragment)).or_else(|| find(base, "$id", target))
}

fn find<'a>(node: &'a Value, keyword: &str, name: &str) -> Option<&'a Value> {
    match node {
        _ if node
            .get(keyword)
            .and_then(Value::as_str)
            .is_some_and(|found| found == name || found.rsplit('/').next() == Some(name)) =>
        {
            Some(node)
        }
        Value::Object(children) => children.values().find_map(|child| find(child, keyword, name)),
        Value::Array(children) => children.iter().find_map(|child| find(child, keyword, name)),
        _ => None,
    }
}
