//! Values, environments and the memory that they take.

mod args;
mod collector;
mod env;
mod equal;
mod heap;
mod json;
mod meter;
mod print;
mod procedure;

use std::rc::Rc;

pub(crate) use args::{Args, expected};
pub use env::Env;
pub use heap::memory_in_use;
pub(crate) use heap::{Name, PAIR_BYTES, Pair, Place, Text, Vector};
pub(crate) use meter::Meter;
pub use procedure::Host;
pub(crate) use procedure::{Closure, Code, Control, Form, Primitive, Procedure};

/// A Kernel value. A clone shares its content.
///
/// `Display` writes it as source would, cut short after 64 KiB. `==` is the language's `equal?`.
#[derive(Clone, Default)]
pub enum Value {
    /// `#inert`, the result of a form that has none.
    #[default]
    Inert,
    /// `#ignore`, the parameter that binds nothing.
    Ignore,
    /// `()`, which is also the empty JSON object.
    Nil,
    Bool(bool),
    Integer(i128),
    /// Always finite, when source made it.
    Float(f64),
    Text(Rc<Text>),
    Symbol(Rc<Name>),
    Keyword(Rc<Name>),
    /// A tag for `perform`. Only the host makes one.
    Effect(Rc<Name>),
    Pair(Rc<Pair>),
    Vector(Rc<Vector>),
    Procedure(Rc<Procedure>),
    Env(Env),
}

impl Value {
    /// `:null`.
    pub fn null() -> Self {
        Self::keyword("null")
    }

    /// The keyword of this name, which has no leading colon.
    pub fn keyword(name: &str) -> Self {
        Self::Keyword(Name::new(name, None))
    }

    pub fn symbol(name: &str) -> Self {
        Self::Symbol(Name::new(name, None))
    }

    pub fn cons(car: Self, cdr: Self) -> Self {
        Self::Pair(Pair::new(car, cdr, None))
    }

    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        let items: Vec<_> = items.into_iter().collect();
        items.into_iter().rfold(Self::Nil, |rest, item| Self::cons(item, rest))
    }

    /// A list of keywords and values, which is how a JSON object is held.
    pub fn plist<'a>(entries: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::list(entries.into_iter().flat_map(|(key, value)| [Self::keyword(key), value]))
    }

    pub fn vector(items: impl IntoIterator<Item = Self>) -> Self {
        Self::Vector(Vector::new(items.into_iter().collect()))
    }

    pub fn is_null(&self) -> bool {
        self.as_keyword() == Some("null")
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(value) = self { Some(*value) } else { None }
    }

    pub fn as_i64(&self) -> Option<i64> {
        if let Self::Integer(value) = self { (*value).try_into().ok() } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text.as_str()) } else { None }
    }

    /// A keyword's name, without the colon.
    pub fn as_keyword(&self) -> Option<&str> {
        if let Self::Keyword(name) = self { Some(name.as_str()) } else { None }
    }

    pub fn as_symbol(&self) -> Option<&str> {
        if let Self::Symbol(name) = self { Some(name.as_str()) } else { None }
    }

    /// The `car` and the `cdr`.
    pub fn as_pair(&self) -> Option<(&Self, &Self)> {
        if let Self::Pair(pair) = self { Some((&pair.car, &pair.cdr)) } else { None }
    }

    /// The items of a proper list or a vector.
    pub fn to_vec(&self) -> Option<Vec<Self>> {
        match self {
            Self::Vector(vector) => Some(vector.items().to_vec()),
            _ => self.is_list().then(|| self.iter().cloned().collect()),
        }
    }

    /// The first value under `key` in a list of keywords and values.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().find(|(name, _)| name.as_keyword() == Some(key)).map(|(_, value)| value)
    }

    /// The `car` of each pair in a list.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(self.as_pair(), |(_, rest)| rest.as_pair()).map(|(item, _)| item)
    }

    /// The items of a list, two at a time.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&Self, &Self)> {
        let mut items = self.iter();
        std::iter::from_fn(move || items.next().zip(items.next()))
    }

    pub(crate) fn is_list(&self) -> bool {
        let mut rest = self;
        while let Self::Pair(pair) = rest {
            rest = &pair.cdr;
        }
        matches!(rest, Self::Nil)
    }

    /// Where the reader found this list or symbol.
    pub(crate) fn place(&self) -> Option<&Rc<Place>> {
        match self {
            Self::Pair(pair) => pair.place.as_ref(),
            Self::Symbol(name) => name.place.as_ref(),
            _ => None,
        }
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::Integer(value.into())
    }
}

impl From<usize> for Value {
    fn from(value: usize) -> Self {
        Self::Integer(value as i128)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(Text::new(text.into()))
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(Text::new(text.into()))
    }
}
