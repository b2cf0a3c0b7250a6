//! `str.format` and `str.format_map`.

use super::{super::native::members, this_str};
use crate::{
    exec::{
        fault::{Fault, Result, fault, raise},
        value::Value,
        vm::{Held, Vm},
    },
    frontend::ast::Conversion,
};

members!(METHODS: methods of ["str"] {
    "format(*args, **kwargs) -> str" => calling(|vm, [template, positional, named]| format(vm, template, Some(positional), named)),
    "format_map(mapping, /) -> str" => calling(|vm, [template, mapping]| format(vm, template, None, mapping)),
});

fn format(vm: &mut Vm, template: Held, positional: Option<Held>, named: Held) -> Result<Value> {
    // A field may run a property or a factory, and the collector with it, which would move the text.
    let template = this_str(&vm.heap, vm[template])?.to_owned();
    let mut out = String::with_capacity(template.len() + 64);
    let mut formatter = Formatter { positional, named, numbering: Numbering::Undecided };
    vm.holding_bytes(template.len(), |vm| formatter.write(vm, &mut out, &template, 0))?;
    vm.heap.string(&out)
}

#[derive(Clone, Copy)]
enum Numbering {
    Undecided,
    /// With the number of the next field.
    Automatic(usize),
    Manual,
}

struct Formatter {
    /// None in `format_map`.
    positional: Option<Held>,
    named: Held,
    numbering: Numbering,
}

struct Field<'a> {
    name: &'a str,
    conversion: Option<char>,
    spec: &'a str,
}

impl Formatter {
    fn write(&mut self, vm: &mut Vm, out: &mut String, mut rest: &str, depth: usize) -> Result<()> {
        if depth > 1 {
            raise!(ValueError, "Max string recursion exceeded");
        }
        while let Some(at) = rest.bytes().position(|byte| matches!(byte, b'{' | b'}')) {
            vm.heap.write(out, &rest[..at])?;
            let (brace, after) = rest[at..].split_at(1);
            rest = match after.strip_prefix(brace) {
                Some(after) => vm.heap.write(out, brace).map(|()| after)?,
                None if brace == "}" || after.is_empty() => {
                    raise!(ValueError, "Single '{brace}' encountered in format string")
                }
                None => {
                    let (field, after) = parse_field(after)?;
                    self.write_field(vm, out, &field, depth).map(|()| after)?
                }
            };
        }
        vm.heap.write(out, rest)
    }

    fn write_field(&mut self, vm: &mut Vm, out: &mut String, field: &Field<'_>, depth: usize) -> Result<()> {
        let value = vm.holding_bytes(out.len(), |vm| self.value(vm, field.name))?;
        let value = match field.conversion {
            None => value,
            Some('s') => vm.heap.convert(value, Conversion::Str)?,
            Some('r') => vm.heap.convert(value, Conversion::Repr)?,
            Some('a') => vm.heap.convert(value, Conversion::Ascii)?,
            Some(other) => raise!(ValueError, "Unknown conversion specifier {other}"),
        };
        if !field.spec.bytes().any(|byte| byte == b'{') {
            return vm.heap.write_formatted(out, value, field.spec);
        }
        let (value, mut spec) = (vm.hold(value), String::new());
        vm.holding_bytes(out.len(), |vm| self.write(vm, &mut spec, field.spec, depth + 1))?;
        vm.heap.write_formatted(out, vm[value], &spec)
    }

    /// Follows a name such as `0.title[key]`.
    fn value(&mut self, vm: &mut Vm, name: &str) -> Result<Value> {
        let (first, mut rest) =
            name.split_at(name.bytes().position(|byte| matches!(byte, b'.' | b'[')).unwrap_or(name.len()));
        let mut value = self.argument(vm, first)?;
        while !rest.is_empty() {
            let (key, after) = match rest.split_at(rest.ceil_char_boundary(1)) {
                (".", after) => after.split_at(after.find(['.', '[']).unwrap_or(after.len())),
                ("[", after) => {
                    after.split_once(']').ok_or_else(|| fault!(ValueError, "Missing ']' in format string"))?
                }
                _ => raise!(ValueError, "Only '.' or '[' may follow ']' in format field specifier"),
            };
            value = match rest.starts_with('.') {
                _ if key.is_empty() => raise!(ValueError, "Empty attribute in format string"),
                true if key.starts_with("__") && key != "__name__" => {
                    raise!(
                        AttributeError,
                        "a workflow cannot read '{key}', or any attribute that begins with two underscores"
                    )
                }
                true => vm.attribute_named(value, key)?,
                false => {
                    let key = number(key)?.map_or_else(|| vm.heap.string(key), |index| Ok(index.into()))?;
                    vm.get_item(value, key)?
                }
            };
            rest = after;
        }
        Ok(value)
    }

    fn argument(&mut self, vm: &mut Vm, name: &str) -> Result<Value> {
        let index;
        (index, self.numbering) = match (name, number(name)?, self.numbering) {
            ("", _, Numbering::Undecided) => (0, Numbering::Automatic(1)),
            ("", _, Numbering::Automatic(next)) => (next, Numbering::Automatic(next + 1)),
            ("", ..) => raise!(
                ValueError,
                "cannot switch from manual field specification to automatic field numbering"
            ),
            (_, Some(_), Numbering::Automatic(_)) => {
                raise!(
                    ValueError,
                    "cannot switch from automatic field numbering to manual field specification"
                )
            }
            (_, Some(index), _) => (index, Numbering::Manual),
            (_, None, _) => {
                if let Value::Dict(named) = vm[self.named]
                    && let Some(value) = vm.heap.lookup_str(named, name)
                {
                    return Ok(value);
                }
                let key = vm.heap.string(name)?;
                return vm[self.named]
                    .given()
                    .map_or_else(|| Err(Fault::missing_key(key)), |named| vm.get_item(named, key));
            }
        };
        let positional =
            self.positional.ok_or_else(|| fault!(ValueError, "Format string contains positional fields"))?;
        (vm.heap.quick_item(vm[positional], index.into())).ok_or_else(|| {
            fault!(IndexError, "Replacement index {index} out of range for positional args tuple")
        })
    }
}

fn number(text: &str) -> Result<Option<usize>> {
    let is_number = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let parse =
        || text.parse::<isize>().map_err(|_| fault!(ValueError, "Too many decimal digits in format string"));
    is_number.then(|| parse().map(|number| number as usize)).transpose()
}

/// Reads a field from just after its `{`, and returns what follows its `}`.
fn parse_field(text: &str) -> Result<(Field<'_>, &str)> {
    let mut in_index = false;
    let end = text.bytes().position(|byte| {
        in_index = if in_index { byte != b']' } else { byte == b'[' };
        !in_index && matches!(byte, b'{' | b'}' | b':' | b'!')
    });
    let (name, rest) =
        text.split_at(end.ok_or_else(|| fault!(ValueError, "expected '}}' before end of string"))?);
    let mut chars = rest.chars();
    let (mut conversion, mut delimiter) = (None, chars.next());
    match delimiter {
        Some('{') => raise!(ValueError, "unexpected '{{' in field name"),
        Some('!') => {
            conversion =
                Some(chars.next().ok_or_else(|| {
                    fault!(ValueError, "end of string while looking for conversion specifier")
                })?);
            delimiter = chars.next();
        }
        _ => {}
    }
    let (rest, mut depth) = (chars.as_str(), 1);
    let end = match delimiter {
        Some('}') => return Ok((Field { name, conversion, spec: "" }, rest)),
        Some(':') | None => rest.bytes().position(|byte| {
            depth += i32::from(byte == b'{') - i32::from(byte == b'}');
            depth == 0
        }),
        Some(_) => raise!(ValueError, "expected ':' after conversion specifier"),
    };
    let end = end.ok_or_else(|| fault!(ValueError, "unmatched '{{' in format spec"))?;
    Ok((Field { name, conversion, spec: &rest[..end] }, &rest[end + 1..]))
}
