//! `re.sub`

use super::{Scan, cache::fault_of, found::Found, limit};
use crate::exec::{
    fault::{Result, raise},
    heap::Heap,
    text::regex::{Extent, Regex, Template, TemplatePart},
    value::{Text, Value},
    vm::{Held, Vm},
};

pub(super) enum Replacement {
    Plain(Text),
    Template(Template),
}

impl Replacement {
    pub fn new(heap: &mut Heap, source: Text, regex: &Regex) -> Result<Self> {
        if memchr::memchr(b'\\', heap.text_bytes(source)).is_none() {
            return Ok(Self::Plain(source));
        }
        heap.afford(source.len() * size_of::<TemplatePart>())?;
        Template::new(&heap[source], regex).map(Self::Template).map_err(|error| fault_of(heap, error, source))
    }

    #[inline]
    pub fn write(&self, heap: &Heap, out: &mut String, group: impl Fn(usize) -> Option<Text>) -> Result<()> {
        match self {
            Self::Plain(text) => heap.write(out, &heap[*text]),
            Self::Template(Template(parts)) => parts.iter().try_for_each(|part| match part {
                TemplatePart::Text(text) => heap.write(out, text),
                TemplatePart::Group(number) => heap.write(out, &heap[group(*number).unwrap_or(Text::EMPTY)]),
            }),
        }
    }
}

/// The new string, and the number of replacements.
pub(super) fn substitute(
    vm: &mut Vm,
    flags: Value,
    [pattern, with, subject, count]: [Held; 4],
) -> Result<(Value, usize)> {
    let arguments = [vm[pattern], flags, vm[subject], Value::Missing, Value::Missing];
    let (scan, most) = (Scan::new(&mut vm.heap, arguments)?, limit(&vm.heap, vm[count])?);
    match vm[with] {
        Value::Str(template) => with_template(&mut vm.heap, scan, template, most),
        function if vm.heap.is_callable(function) => with_function(vm, scan, with, most),
        other => {
            raise!(TypeError, "a replacement must be a str or a function, not {}", vm.heap.type_name(other))
        }
    }
}

fn with_template(heap: &mut Heap, mut scan: Scan, template: Text, most: usize) -> Result<(Value, usize)> {
    let (replacement, mut count) = (Replacement::new(heap, template, &scan.pattern.regex)?, 0);
    let replaced = heap.build(|heap, out| {
        let (subject, mut copied) = (&heap[scan.subject], 0);
        while count < most
            && let Some(span) = scan.advance(heap, Extent::Anywhere)?
        {
            heap.write(out, &subject[copied..span.start])?;
            replacement.write(heap, out, |group| scan.group(heap, group))?;
            (copied, count) = (span.end, count + 1);
        }
        if count == 0 { Ok(()) } else { heap.write(out, &subject[copied..]) }
    })?;
    Ok((if count == 0 { Value::Str(scan.subject) } else { replaced }, count))
}

fn with_function(vm: &mut Vm, mut scan: Scan, function: Held, most: usize) -> Result<(Value, usize)> {
    let [source, subject] = [scan.pattern.source, scan.subject].map(|text| vm.hold(Value::Str(text)));
    let (mut out, mut copied, mut count) = (String::new(), 0, 0);
    while count < most
        && let Some(span) = scan.advance(&vm.heap, Extent::Anywhere)?
    {
        vm.heap.write(&mut out, &vm.heap[scan.subject][copied..span.start])?;
        let found = Found::new(&mut vm.heap, &scan).into();
        match vm.holding_bytes(out.len(), |vm| vm.call(vm[function], &[found]))? {
            Value::None => {}
            Value::Str(text) => vm.heap.write(&mut out, &vm.heap[text])?,
            other => raise!(
                TypeError,
                "the replacement function must return a str, not {}",
                vm.heap.type_name(other)
            ),
        }
        vm.tick(4)?;
        if let (Value::Str(source), Value::Str(subject)) = (vm[source], vm[subject]) {
            (scan.pattern.source, scan.subject) = (source, subject);
        }
        (copied, count) = (span.end, count + 1);
    }
    vm.heap.write(&mut out, &vm.heap[scan.subject][copied..])?;
    Ok((vm.heap.string(&out)?, count))
}
