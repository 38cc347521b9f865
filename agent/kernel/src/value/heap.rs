//! The values that are shared by reference, and the count of the bytes that they take.

use std::cell::{Cell, Ref, RefCell};
use std::cmp::Ordering;
use std::mem::take;
use std::rc::Rc;

use super::{Value, collector};

thread_local! {
    static IN_USE: Cell<usize> = const { Cell::new(0) };
}

/// The bytes that this thread's values take, with cycles that have not been collected yet.
pub fn memory_in_use() -> usize {
    IN_USE.get()
}

pub(super) fn allocate(bytes: usize) {
    IN_USE.set(IN_USE.get() + bytes);
}

pub(super) fn free(bytes: usize) {
    IN_USE.set(IN_USE.get() - bytes);
}

/// What an `Rc<T>` takes, with its two counts and the allocator's header.
pub(super) const fn boxed<T>() -> usize {
    size_of::<T>() + 32
}

pub(crate) const PAIR_BYTES: usize = boxed::<Pair>();

/// A line of a source file.
pub(crate) struct Place {
    pub(crate) file: Rc<str>,
    pub(crate) line: u32,
}

pub struct Text(Box<str>);

impl Text {
    pub(super) fn new(text: Box<str>) -> Rc<Self> {
        allocate(Self::bytes(&text));
        Rc::new(Self(text))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn bytes(text: &str) -> usize {
        boxed::<Self>() + 24 + text.len()
    }
}

impl Drop for Text {
    fn drop(&mut self) {
        free(Self::bytes(&self.0));
    }
}

/// The name of a symbol, keyword or effect. Names are not interned, so that unused ones are freed.
pub struct Name {
    hash: u64,
    text: Box<str>,
    pub(crate) place: Option<Rc<Place>>,
}

impl Name {
    pub(crate) fn new(text: &str, place: Option<Rc<Place>>) -> Rc<Self> {
        allocate(Self::bytes(text));
        let fnv = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let hash = text.bytes().fold(0xcbf2_9ce4_8422_2325, fnv);
        Rc::new(Self { hash, text: text.into(), place })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// An order that seldom has to read the text of two different names.
    pub(super) fn order(&self, other: &Self) -> Ordering {
        self.hash.cmp(&other.hash).then_with(|| self.text.cmp(&other.text))
    }

    fn bytes(text: &str) -> usize {
        boxed::<Self>() + 24 + text.len()
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        free(Self::bytes(&self.text));
    }
}

/// Never changed, so a list always ends.
pub struct Pair {
    pub(crate) car: Value,
    pub(crate) cdr: Value,
    pub(crate) place: Option<Rc<Place>>,
}

impl Pair {
    pub(crate) fn new(car: Value, cdr: Value, place: Option<Rc<Place>>) -> Rc<Self> {
        allocate(PAIR_BYTES);
        Rc::new(Self { car, cdr, place })
    }

    fn release(&mut self, pending: &mut Pending) {
        pending.add(take(&mut self.cdr));
        pending.add(take(&mut self.car));
    }
}

impl Drop for Pair {
    fn drop(&mut self) {
        free(PAIR_BYTES);
        Pending::drain(|pending| self.release(pending));
    }
}

pub struct Vector {
    items: RefCell<Box<[Value]>>,
    /// Whether the collector knows of it.
    tracked: Cell<bool>,
}

impl Vector {
    pub(super) fn new(items: Box<[Value]>) -> Rc<Self> {
        allocate(boxed::<Self>() + size_of_val(&*items));
        Rc::new(Self { items: RefCell::new(items), tracked: Cell::new(false) })
    }

    pub(crate) fn items(&self) -> Ref<'_, [Value]> {
        Ref::map(self.items.borrow(), |items| &**items)
    }

    /// `index` must be in range.
    pub(crate) fn set(self: &Rc<Self>, index: usize, value: Value) {
        if value.container().is_some() && !self.tracked.replace(true) {
            collector::track_vector(self);
        }
        self.items.borrow_mut()[index] = value;
    }

    pub(super) fn clear(&self, pending: &mut Pending) {
        let items = self.items.take();
        free(size_of_val(&*items));
        items.into_iter().for_each(|item| pending.add(item));
    }
}

impl Drop for Vector {
    fn drop(&mut self) {
        free(boxed::<Self>());
        Pending::drain(|pending| self.clear(pending));
    }
}

/// Values that are about to be freed. Each is emptied into this list before it is dropped, so that
/// dropping a deep value takes no deep native stack.
pub(super) struct Pending(Vec<Value>);

impl Pending {
    pub(super) fn add(&mut self, value: Value) {
        if value.container().is_some_and(|container| container.references == 1) {
            self.0.push(value);
        }
    }

    pub(super) fn drain(fill: impl FnOnce(&mut Self)) {
        let mut pending = Self(Vec::new());
        fill(&mut pending);
        while let Some(value) = pending.0.pop() {
            let pending = &mut pending;
            match value {
                Value::Pair(pair) => Rc::into_inner(pair).map(|mut pair| pair.release(pending)),
                Value::Vector(vector) => Rc::into_inner(vector).map(|vector| vector.clear(pending)),
                Value::Procedure(code) => {
                    Rc::into_inner(code).map(|mut code| code.release(pending))
                }
                Value::Env(env) => Rc::into_inner(env.0).map(|mut scope| scope.release(pending)),
                _ => None,
            };
        }
    }
}

/// The identity of a value that can hold others.
pub(super) struct Container {
    pub(super) address: usize,
    pub(super) references: usize,
}

impl Value {
    pub(super) fn container(&self) -> Option<Container> {
        fn of<T>(shared: &Rc<T>) -> Option<Container> {
            let references = Rc::strong_count(shared);
            Some(Container { address: Rc::as_ptr(shared).addr(), references })
        }
        match self {
            Self::Pair(pair) => of(pair),
            Self::Vector(vector) => of(vector),
            Self::Procedure(procedure) => of(procedure),
            Self::Env(env) => of(&env.0),
            _ => None,
        }
    }
}
