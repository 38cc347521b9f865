//! Frees cycles, which reference counts alone do not. Every local recursive procedure makes one.
//!
//! Only a change to an environment or a vector can close a cycle, so the collector starts from those
//! that were changed. Of all that they reach, a value with more references than were found among
//! them is held from outside, by the evaluator or the host. What no such value reaches is garbage.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::{Rc, Weak};

use super::env::Scope;
use super::heap::{Pending, memory_in_use};
use super::{Code, Env, Value, Vector};

/// The least growth, in bytes, between two collections.
const MIN_GROWTH: usize = 1 << 20;
/// A weak reference keeps about this much allocated after its value has been dropped.
const TRACKED_BYTES: usize = 128;

enum Tracked {
    Scope(Weak<Scope>),
    Vector(Weak<Vector>),
}

thread_local! {
    static TRACKED: RefCell<Vec<Tracked>> = const { RefCell::new(Vec::new()) };
    /// The memory in use at which the next collection is due.
    static DUE_AT: Cell<usize> = const { Cell::new(MIN_GROWTH) };
}

pub(super) fn track_scope(scope: &Rc<Scope>) {
    track(Tracked::Scope(Rc::downgrade(scope)));
}

pub(super) fn track_vector(vector: &Rc<Vector>) {
    track(Tracked::Vector(Rc::downgrade(vector)));
}

fn track(tracked: Tracked) {
    TRACKED.with_borrow_mut(|all| all.push(tracked));
    DUE_AT.set(DUE_AT.get().saturating_sub(TRACKED_BYTES));
}

pub(super) fn is_due() -> bool {
    memory_in_use() >= DUE_AT.get()
}

/// No vector or environment may be mutably borrowed.
pub(super) fn collect() {
    let mut graph = Graph::default();
    TRACKED.with_borrow_mut(|all| {
        all.retain(|tracked| {
            let value = match tracked {
                Tracked::Scope(scope) => scope.upgrade().map(|scope| Value::Env(Env(scope))),
                Tracked::Vector(vector) => vector.upgrade().map(Value::Vector),
            };
            value.and_then(|value| graph.insert(&value)).is_some()
        });
    });
    graph.count_inner_references();
    let live = graph.live();
    Pending::drain(|pending| {
        for (node, _) in graph.nodes.iter().zip(live).filter(|(_, live)| !live) {
            match node {
                Value::Vector(vector) => vector.clear(pending),
                Value::Env(env) => env.0.clear(pending),
                _ => {}
            }
        }
    });
    drop(graph);
    DUE_AT.set(memory_in_use() + memory_in_use().max(MIN_GROWTH));
}

#[derive(Default)]
struct Graph {
    nodes: Vec<Value>,
    /// For each node, the references that other nodes hold.
    inner: Vec<usize>,
    by_address: HashMap<usize, usize>,
}

impl Graph {
    fn insert(&mut self, value: &Value) -> Option<usize> {
        let index = self.by_address.entry(value.container()?.address).or_insert_with(|| {
            self.nodes.push(value.clone());
            self.inner.push(0);
            self.nodes.len() - 1
        });
        Some(*index)
    }

    fn count_inner_references(&mut self) {
        let mut next = 0;
        while let Some(node) = self.nodes.get(next).cloned() {
            each_child(&node, |child| {
                if let Some(index) = self.insert(child) {
                    self.inner[index] += 1;
                }
            });
            next += 1;
        }
    }

    fn live(&self) -> Vec<bool> {
        // `nodes` holds one reference itself.
        let held = |(node, inner): (&Value, &usize)| {
            node.container().is_some_and(|container| container.references > inner + 1)
        };
        let mut live: Vec<_> = self.nodes.iter().zip(&self.inner).map(held).collect();
        let mut unvisited: Vec<_> = (0..live.len()).filter(|&index| live[index]).collect();
        while let Some(index) = unvisited.pop() {
            each_child(&self.nodes[index], |child| {
                let Some(container) = child.container() else { return };
                let index = self.by_address[&container.address];
                if !std::mem::replace(&mut live[index], true) {
                    unvisited.push(index);
                }
            });
        }
        live
    }
}

/// What a native function holds is not visited, and so counts as held by the host.
fn each_child(value: &Value, mut visit: impl FnMut(&Value)) {
    match value {
        Value::Pair(pair) => [&pair.car, &pair.cdr].into_iter().for_each(visit),
        Value::Vector(vector) => vector.items().iter().for_each(visit),
        Value::Procedure(procedure) => {
            if let Code::Closure(closure) = &procedure.code {
                visit(&closure.parameters);
                visit(&closure.body);
                visit(&Value::Env(closure.env.clone()));
            }
        }
        Value::Env(env) => {
            env.0.bindings.borrow().iter().for_each(|(_, value)| visit(value));
            if let Some(parent) = &env.0.parent {
                visit(&Value::Env(parent.clone()));
            }
        }
        _ => {}
    }
}
