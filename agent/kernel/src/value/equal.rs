//! `eqv?` and `equal?`.

use std::collections::HashMap;
use std::convert::Infallible;

use super::Value;

/// Comparisons that end within this many steps keep no record of what they have seen.
const UNRECORDED_STEPS: usize = 1000;

impl Value {
    /// Whether both are the same atom or text, or the same object.
    pub(crate) fn is_eqv(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Inert, Self::Inert) | (Self::Ignore, Self::Ignore) | (Self::Nil, Self::Nil) => {
                true
            }
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Integer(a), Self::Integer(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a == b,
            (Self::Text(a), Self::Text(b)) => a.as_str() == b.as_str(),
            (Self::Symbol(a), Self::Symbol(b))
            | (Self::Keyword(a), Self::Keyword(b))
            | (Self::Effect(a), Self::Effect(b)) => a.order(b).is_eq(),
            _ => {
                self.container().zip(other.container()).is_some_and(|(a, b)| a.address == b.address)
            }
        }
    }

    /// Compares by content, and calls `tick` at each step. Two containers that have been met
    /// together are taken as equal from then on, which ends the walk of a cycle or a shared part.
    pub(crate) fn is_equal<E>(
        &self,
        other: &Self,
        mut tick: impl FnMut() -> Result<(), E>,
    ) -> Result<bool, E> {
        let (mut unvisited, mut classes, mut steps) = (Vec::new(), Classes::default(), 0);
        let mut next = Some((self.clone(), other.clone()));
        while let Some((a, b)) = next.take().or_else(|| unvisited.pop()) {
            tick()?;
            steps += 1;
            if a.is_eqv(&b) || steps > UNRECORDED_STEPS && classes.merge(&a, &b) == Some(false) {
                continue;
            }
            match (&a, &b) {
                (Self::Pair(a), Self::Pair(b)) => {
                    unvisited.push((a.cdr.clone(), b.cdr.clone()));
                    next = Some((a.car.clone(), b.car.clone()));
                }
                (Self::Vector(a), Self::Vector(b)) if a.items().len() == b.items().len() => {
                    steps += a.items().len();
                    unvisited.extend(a.items().iter().cloned().zip(b.items().iter().cloned()));
                }
                _ => return Ok(false),
            }
        }
        Ok(true)
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.is_equal(other, || Ok::<_, Infallible>(())) == Ok(true)
    }
}

/// A union-find over addresses.
#[derive(Default)]
struct Classes(HashMap<usize, usize>);

impl Classes {
    /// Whether two containers were in different classes until now.
    fn merge(&mut self, a: &Value, b: &Value) -> Option<bool> {
        let (a, b) = (self.root(a.container()?.address), self.root(b.container()?.address));
        if a != b {
            self.0.insert(a, b);
        }
        Some(a != b)
    }

    fn root(&mut self, mut address: usize) -> usize {
        while let Some(&parent) = self.0.get(&address) {
            let Some(&grandparent) = self.0.get(&parent) else { return parent };
            self.0.insert(address, grandparent);
            address = grandparent;
        }
        address
    }
}
