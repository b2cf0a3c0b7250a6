//! The memory of one run.
//!
//! Strings and records (tuples, closures, cells) are bump-allocated in two arenas that the
//! collector compacts. Everything else sits in a pool of its type. Handles are indices, so they need
//! no `unsafe`, nothing is dropped recursively, and cycles are freed.
//!
//! The collector needs every root, so only the `Vm` can start it. A `Value` in a Rust variable is
//! therefore good for as long as one has only a `Heap`.

mod budget;
mod collect;
mod list;
mod objects;
mod pages;
mod pool;
mod table;
mod text;

use std::{
    cell::{Cell, RefCell},
    ops::{Index, IndexMut},
    sync::Arc,
};

use budget::Budget;
pub use budget::MAX_DEPTH;
pub use collect::Trace;
pub use list::List;
use num_bigint::BigInt;
use num_traits::ToPrimitive;
pub use objects::{Attributes, Class, Cursor, Exception, Generator, Instance, LazyIterator, Progress, Site};
pub use pages::{release_spare, reserve};
pub use pool::Id;
use pool::{Pool, Pooled};
pub use table::{Entry, Flavor, LiteralKey, Table, TextKey};
use text::Texts;

use super::{
    fault::Result,
    library::RegexCache,
    ops::Printed,
    value::{Record, Value},
};
use crate::ir::Program;

pub struct Heap {
    pub program: Arc<Program>,
    pub budget: Budget,
    pub hasher: foldhash::fast::RandomState,
    pub last_tuple_hash: Cell<Option<(Record, u64)>>,
    pub last_text_key: TextKey,
    pub regexes: RegexCache,
    pub printed: RefCell<Printed>,
    /// An empty buffer, which spares each float that is formatted an allocation.
    pub digits: Cell<String>,
    texts: Texts,
    records: Vec<Value>,
    pools: Pools,
}

macro_rules! pools {
    ($($field:ident: $object:ty,)*) => {
        struct Pools {
            $($field: Pool<$object>,)*
        }

        impl Pools {
            fn new(limit: usize) -> Self {
                Self { $($field: Pool::new(limit),)* }
            }

            /// Frees what is not marked, and returns the size of what is.
            fn sweep(&mut self, mut update: impl FnMut(&mut Value)) -> usize {
                0 $(+ self.$field.sweep(&mut update))*
            }
        }

        $(impl HasPool<$object> for Heap {
            #[inline(always)]
            fn pool(&self) -> &Pool<$object> {
                &self.pools.$field
            }

            #[inline(always)]
            fn pool_mut(&mut self) -> &mut Pool<$object> {
                &mut self.pools.$field
            }
        })*
    };
}

pools! {
    bigs: BigInt,
    bytes: Vec<u8>,
    lists: List,
    tables: Table,
    iterators: LazyIterator,
    generators: Generator,
    classes: Class,
    instances: Instance,
}

pub trait HasPool<T> {
    fn pool(&self) -> &Pool<T>;
    fn pool_mut(&mut self) -> &mut Pool<T>;
}

impl<T> Index<Id<T>> for Heap
where
    Self: HasPool<T>,
{
    type Output = T;

    #[inline(always)]
    fn index(&self, id: Id<T>) -> &T {
        &self.pool()[id]
    }
}

impl<T> IndexMut<Id<T>> for Heap
where
    Self: HasPool<T>,
{
    #[inline(always)]
    fn index_mut(&mut self, id: Id<T>) -> &mut T {
        &mut self.pool_mut()[id]
    }
}

impl Index<Record> for Heap {
    type Output = [Value];

    #[inline(always)]
    fn index(&self, record: Record) -> &[Value] {
        &self.records[record.range()]
    }
}

impl IndexMut<Record> for Heap {
    #[inline(always)]
    fn index_mut(&mut self, record: Record) -> &mut [Value] {
        &mut self.records[record.range()]
    }
}

impl Heap {
    pub fn new(
        program: Arc<Program>,
        max_memory: usize,
        keep_going: Box<dyn FnMut() -> bool + Send>,
    ) -> Self {
        Self {
            program,
            budget: Budget::new(max_memory, keep_going),
            hasher: Default::default(),
            last_tuple_hash: Cell::new(None),
            last_text_key: TextKey::default(),
            regexes: RegexCache::default(),
            printed: RefCell::default(),
            digits: Cell::default(),
            texts: Texts::default(),
            records: Vec::new(),
            pools: Pools::new(max_memory),
        }
    }

    pub fn allocate<T: Pooled>(&mut self, object: T) -> Id<T>
    where
        Self: HasPool<T>,
    {
        self.budget.add(object.bytes());
        self.budget.burn(object.bytes() >> 6);
        let id = self.pool_mut().claim();
        self[id] = object;
        id
    }

    /// An empty object that may have kept the buffer of a dead one.
    #[inline(always)]
    fn recycle<T: Pooled>(&mut self) -> Id<T>
    where
        Self: HasPool<T>,
    {
        let id = self.pool_mut().claim();
        self.budget.add(self[id].bytes());
        id
    }

    #[inline(always)]
    pub fn new_instance(&mut self, class: Value) -> Value {
        let instance = self.recycle::<Instance>();
        self[instance].class = class;
        self.budget.burn(1);
        Value::Instance(instance)
    }

    /// A record of a few values. For many, `afford` them first, as `tuple` does.
    #[inline(always)]
    pub fn record(&mut self, values: impl IntoIterator<Item = Value>) -> Record {
        let start = self.records.len();
        self.records.extend(values);
        Record::new(start, self.records.len() - start)
    }

    #[inline(always)]
    pub fn field(&self, record: Record, index: usize) -> Value {
        self.records[record.start() + index]
    }

    /// The fields of a record whose length is fixed by its kind.
    #[inline(always)]
    pub fn fields<const N: usize>(&self, record: Record) -> [Value; N] {
        let fields = &self.records[record.start()..record.start() + N];
        std::array::from_fn(|index| fields[index])
    }

    #[inline(always)]
    pub fn pair(&mut self, first: Value, second: Value) -> Value {
        Value::Tuple(self.record([first, second]))
    }

    pub fn tuple(&mut self, items: &[Value]) -> Result<Value> {
        self.tuple_of(items.iter().copied())
    }

    #[inline]
    pub fn tuple_of(&mut self, items: impl ExactSizeIterator<Item = Value>) -> Result<Value> {
        self.afford_values(2 * items.len())?;
        self.reserve_records(items.len());
        Ok(Value::Tuple(self.record(items)))
    }

    pub fn join_records(&mut self, first: Record, second: Record) -> Result<Record> {
        let (start, length) = (self.records.len(), first.len() + second.len());
        self.afford_values(length)?;
        self.reserve_records(length);
        self.records.extend_from_within(first.range());
        self.records.extend_from_within(second.range());
        Ok(Record::new(start, length))
    }

    /// For the records that are made one at a time, and so never ask: room to double, once there are many.
    pub fn reserve_records_ahead(&mut self) {
        if (1 << 16..1 << 20).contains(&self.records.len()) {
            self.reserve_records(self.records.len());
        }
    }

    #[inline]
    fn reserve_records(&mut self, more: usize) {
        if self.records.capacity() - self.records.len() < more {
            pages::reserve(&mut self.records, more, self.budget.limit);
        }
    }

    pub fn bytes(&mut self, bytes: Vec<u8>) -> Result<Value> {
        self.afford(bytes.len())?;
        Ok(Value::Bytes(self.allocate(bytes)))
    }

    pub fn int(&mut self, value: BigInt) -> Value {
        value.to_i64().map_or_else(|| Value::Big(self.allocate(value)), Value::Int)
    }
}
