//! First-class environments.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::heap::{self, Name, Pending};
use super::{Value, collector};

/// Bindings, and a parent in which other names are looked up. A clone is the same environment.
#[derive(Clone)]
pub struct Env(pub(super) Rc<Scope>);

type Binding = (Rc<Name>, Value);

/// Decides which evaluations may change an environment's bindings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    /// None may.
    Ground,
    /// Those that start in it.
    Host,
    /// Any that can reach it.
    Program,
}

pub(super) struct Scope {
    /// Sorted by name.
    pub(super) bindings: RefCell<Vec<Binding>>,
    pub(super) parent: Option<Env>,
    owner: Cell<Owner>,
    /// Whether the collector knows of it.
    tracked: Cell<bool>,
}

impl Env {
    /// An environment that sees this one's bindings. No evaluation that starts in it can change them.
    pub fn child(&self) -> Self {
        let child = Self::local(Some(self));
        child.0.owner.set(Owner::Host);
        child
    }

    /// Binds `name` here, whatever a parent binds.
    pub fn define(&self, name: &str, value: Value) {
        self.assign(&Name::new(name, None), value);
    }

    /// Binds `tag` so that `(perform tag …)` reaches the host. Source cannot make a tag itself.
    pub fn define_effect(&self, tag: &str) {
        self.define(tag, Value::Effect(Name::new(tag, None)));
    }

    /// The value of `name`, here or in a parent.
    pub fn lookup(&self, name: &str) -> Option<Value> {
        self.find(&Name::new(name, None)).map(|(_, value)| value)
    }

    /// The names that are bound here and not only in a parent, sorted.
    pub fn names(&self) -> Vec<String> {
        let bindings = self.0.bindings.borrow();
        let mut names: Vec<_> = bindings.iter().map(|(name, _)| name.as_str().to_owned()).collect();
        names.sort();
        names
    }

    /// An environment that belongs to the program, such as that of a call.
    pub(crate) fn local(parent: Option<&Self>) -> Self {
        heap::allocate(heap::boxed::<Scope>());
        Self(Rc::new(Scope {
            bindings: RefCell::default(),
            parent: parent.cloned(),
            owner: Cell::new(Owner::Program),
            tracked: Cell::new(false),
        }))
    }

    /// Keeps every evaluation from changing it.
    pub(crate) fn freeze(&self) {
        self.0.owner.set(Owner::Ground);
    }

    /// Whether an evaluation that started in `start` may change it.
    pub(crate) fn is_writable_from(&self, start: Option<&Self>) -> bool {
        match self.owner() {
            Owner::Ground => false,
            Owner::Host => start.is_some_and(|start| Rc::ptr_eq(&start.0, &self.0)),
            Owner::Program => true,
        }
    }

    pub(super) fn owner(&self) -> Owner {
        self.0.owner.get()
    }

    /// This environment, and then each parent.
    pub(super) fn ancestors(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |env| env.0.parent.as_ref())
    }

    /// The nearest environment that binds `name`, and the value there.
    pub(crate) fn find(&self, name: &Name) -> Option<(&Self, Value)> {
        self.ancestors().find_map(|env| {
            let bindings = env.0.bindings.borrow();
            let index = bindings.binary_search_by(|(bound, _)| bound.order(name)).ok()?;
            Some((env, bindings[index].1.clone()))
        })
    }

    /// Binds a name in an environment that nothing refers to yet, which cannot make a cycle.
    pub(crate) fn initialize(&self, name: &Rc<Name>, value: Value) {
        let mut bindings = self.0.bindings.borrow_mut();
        match bindings.binary_search_by(|(bound, _)| bound.order(name)) {
            Ok(index) => bindings[index].1 = value,
            Err(index) => {
                let before = bindings.capacity();
                bindings.insert(index, (name.clone(), value));
                heap::allocate((bindings.capacity() - before) * size_of::<Binding>());
            }
        }
    }

    pub(crate) fn assign(&self, name: &Rc<Name>, value: Value) {
        if value.container().is_some() && !self.0.tracked.replace(true) {
            collector::track_scope(&self.0);
        }
        self.initialize(name, value);
    }
}

impl Scope {
    pub(super) fn clear(&self, pending: &mut Pending) {
        let bindings = self.bindings.take();
        heap::free(bindings.capacity() * size_of::<Binding>());
        bindings.into_iter().for_each(|(_, value)| pending.add(value));
    }

    pub(super) fn release(&mut self, pending: &mut Pending) {
        self.clear(pending);
        if let Some(parent) = self.parent.take() {
            pending.add(Value::Env(parent));
        }
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        heap::free(heap::boxed::<Self>());
        Pending::drain(|pending| self.release(pending));
    }
}
