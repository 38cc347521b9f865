//! The arguments of a function of the ground, by type.

use std::ops::Deref;
use std::rc::Rc;

use super::{Env, Value, Vector};
use crate::error::{Error, Result};

/// The evaluator has checked how many there are.
#[derive(Clone, Copy)]
pub(crate) struct Args<'a>(pub(crate) &'a [Value]);

pub(crate) fn expected(what: &str, got: &Value) -> Error {
    Error::new(format!("expected {what}, got {}", got.brief()))
}

impl Deref for Args<'_> {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        self.0
    }
}

impl<'a> Args<'a> {
    pub(crate) fn text(self, at: usize) -> Result<&'a str> {
        self.0[at].as_str().ok_or_else(|| expected("a string", &self[at]))
    }

    pub(crate) fn integer(self, at: usize) -> Result<i128> {
        match &self[at] {
            Value::Integer(integer) => Ok(*integer),
            other => Err(expected("an integer", other)),
        }
    }

    pub(crate) fn count(self, at: usize) -> Result<usize> {
        let count = self.integer(at)?.min(usize::MAX as i128).try_into();
        count.map_err(|_| expected("an integer that is not negative", &self[at]))
    }

    /// An index that is less than `end`.
    pub(crate) fn index(self, at: usize, end: usize) -> Result<usize> {
        let index = self.count(at)?;
        if index < end {
            return Ok(index);
        }
        Err(expected(&format!("an index below {end}"), &self[at]))
    }

    /// The items of a list or a vector.
    pub(crate) fn items(self, at: usize) -> Result<Vec<Value>> {
        self[at].to_vec().ok_or_else(|| expected("a list", &self[at]))
    }

    pub(crate) fn vector(self, at: usize) -> Result<&'a Rc<Vector>> {
        match &self.0[at] {
            Value::Vector(vector) => Ok(vector),
            other => Err(expected("a vector", other)),
        }
    }

    pub(crate) fn env(self, at: usize) -> Result<&'a Env> {
        match &self.0[at] {
            Value::Env(env) => Ok(env),
            other => Err(expected("an environment", other)),
        }
    }

    /// An argument that may be left out, read with one of the methods above.
    pub(crate) fn optional<T>(
        self,
        at: usize,
        read: fn(Self, usize) -> Result<T>,
    ) -> Result<Option<T>> {
        (at < self.len()).then(|| read(self, at)).transpose()
    }
}
