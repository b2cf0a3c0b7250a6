//! Runs a class's `__str__` or `__repr__` for code that prints, which cannot run script code itself.
//!
//! Such code stops with [`Cause::NeedsTexts`]. The methods are called here, and it runs again.

use super::Vm;
use crate::exec::{
    fault::{Cause, Result, raise},
    heap::Heap,
    ops::WantedText,
    value::Value,
};

impl Vm {
    /// Runs `attempt`, which may print, until it has every text that it needs. It must change nothing
    /// before it has printed, and read its values afresh each time.
    #[inline]
    pub fn printing<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let (mut result, mut texts) = (attempt(self), Vec::new());
        while let Err(fault) = &mut result
            && let Cause::NeedsTexts(wanted) = &mut *fault.0
        {
            let wanted = std::mem::take(wanted);
            self.scope(|vm| vm.make_texts(wanted, &mut texts))?;
            self.heap.printed.get_mut().offer(texts);
            result = attempt(self);
            texts = self.heap.printed.get_mut().take_back();
        }
        result
    }

    #[cold]
    fn make_texts(&mut self, wanted: Vec<WantedText>, texts: &mut Vec<(Value, String)>) -> Result<()> {
        let first = self.held.len();
        self.held.extend(wanted.iter().flat_map(|wanted| [wanted.instance, wanted.method]));
        let mut bytes = texts.iter().map(|(_, text)| text.len()).sum::<usize>() + size_of_val(&wanted[..]);
        for (index, WantedText { instance, name, open, .. }) in wanted.into_iter().enumerate() {
            let outer = std::mem::replace(&mut self.heap.printed.get_mut().open, open);
            let result = self.holding_bytes(bytes, |vm| vm.call(vm.held[first + 2 * index + 1], &[instance]));
            self.heap.printed.get_mut().open = outer;
            let text = text_from(&self.heap, name, result?)?;
            bytes += text.len();
            self.heap.charge(text.len() >> 3, bytes)?;
            texts.push((instance, text.to_owned()));
        }
        Ok(())
    }
}

fn text_from<'h>(heap: &'h Heap, method: &str, result: Value) -> Result<&'h str> {
    match result {
        Value::Str(text) => Ok(&heap[text]),
        _ => raise!(TypeError, "{method} returned non-string (type {})", heap.type_name(result)),
    }
}
