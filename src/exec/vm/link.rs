//! Turning a program's tables into values, once for each run.

use foldhash::HashMap;

use super::Vm;
use crate::{
    exec::{
        fault::Result,
        heap::{Class, Id, LiteralKey},
        library::{self, Body, Native, NativeId},
        text::FormatSpec,
        types::Type,
        value::{Text, Value},
    },
    frontend::is_checked_by_name,
    ir::{Constant, NameId, Piece, Spec},
};

#[derive(Default)]
pub(super) struct Linked {
    pub globals: Vec<Value>,
    pub constants: Vec<Value>,
    /// For each constant, with a meaning for those that are strings.
    pub keys: Vec<LiteralKey>,
    /// For each constant that is an f-string's valid format spec, what it says.
    pub specs: Vec<Option<Box<FormatSpec>>>,
    /// For each constant that is a builtin or a type, what calling it runs.
    pub callees: Vec<Option<&'static Native>>,
    /// For each name and type, the method, filled in on first use.
    pub methods: Vec<Option<&'static Native>>,
    /// For each name, the class that the inner loop last found it in, and what it found. Changing
    /// a class or collecting garbage empties this.
    pub class_members: Vec<Option<(Id<Class>, Value)>>,
    /// The members that were looked for so far, since that means a search by name.
    members: HashMap<usize, Option<NativeId>>,
}

impl Linked {
    /// For after a collection, which moves the constants.
    pub fn update_keys(&mut self) {
        for (key, constant) in self.keys.iter_mut().zip(&self.constants) {
            if let Value::Str(text) = *constant {
                key.text = text;
            }
        }
    }

    #[inline(always)]
    pub fn method_slot(name: NameId, kind: Type) -> usize {
        name.index() * Type::ALL.len() + kind as usize
    }
}

impl Vm {
    pub(super) fn link(&mut self) -> Result<()> {
        let program = self.program.clone();
        for constant in &program.constants {
            let value = match constant {
                Constant::None => Value::None,
                Constant::Ellipsis => Value::Ellipsis,
                Constant::Bool(value) => Value::from(*value),
                Constant::Int(value) => self.heap.int(value.clone()),
                Constant::Float(bits) => Value::float(f64::from_bits(*bits)),
                Constant::Str(text) => self.heap.string(text)?,
                Constant::Bytes(bytes) => self.heap.bytes(bytes.clone())?,
                Constant::Tuple(items) => Value::Tuple(
                    self.heap.record(items.iter().map(|item| self.linked.constants[item.index()])),
                ),
                Constant::FrozenSet(items) => {
                    let set = self.heap.empty_table();
                    items.iter().try_for_each(|item| {
                        self.heap.add_to_set(set, self.linked.constants[item.index()])
                    })?;
                    Value::FrozenSet(set)
                }
                Constant::Bound { owner, name } => self.bound_value(owner, name)?.unwrap_or(Value::None),
            };
            self.linked.constants.push(value);
            let text = if let Value::Str(text) = value { text } else { Text::EMPTY };
            self.linked.keys.push(LiteralKey { text, hash: self.heap.hash(Value::Str(text))?, position: 0 });
            self.linked.callees.push(library::native_of_value(value));
        }
        self.linked.specs = vec![None; program.constants.len()];
        for piece in program.templates.iter().flatten() {
            if let Piece::Field(_, Spec::Fixed(spec)) = piece
                && let Constant::Str(text) = &program.constants[spec.index()]
                && !text.is_empty()
            {
                self.linked.specs[spec.index()] = FormatSpec::parse(text).ok().map(Box::new);
            }
        }
        // Until it is assigned, a global that shadows a builtin reads as the builtin.
        for name in &program.globals {
            let value =
                self.bound_value("", name)?.filter(|_| !is_checked_by_name(name)).unwrap_or(Value::Missing);
            self.linked.globals.push(value);
        }
        self.linked.class_members = vec![None; program.names.len()];
        self.linked.methods = vec![None; program.names.len() * Type::ALL.len()];
        Ok(())
    }

    /// A method or attribute of a built-in type.
    pub(super) fn member(&mut self, kind: Type, name: NameId) -> Option<NativeId> {
        let entry = self.linked.members.entry(Linked::method_slot(name, kind));
        *entry.or_insert_with(|| library::member(kind, &self.program.names[name.index()]))
    }

    /// The value of a global name or of a module's member.
    pub(super) fn bound_value(&mut self, owner: &str, name: &str) -> Result<Option<Value>> {
        if let Some(kind) = library::bound_type(owner, name) {
            return Ok(Some(Value::Type(kind)));
        }
        let Some(id) = library::find(owner, name) else { return Ok(None) };
        match id.get().body {
            Body::Constant(make) => make(self).map(Some),
            _ => Ok(Some(Value::Native(id))),
        }
    }
}
