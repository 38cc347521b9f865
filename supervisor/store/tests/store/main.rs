//! The store's rules. Each test in a `both!` runs against every backend.

mod place;

/// Makes a test of each named function for each backend.
macro_rules! both {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[test] fn $test() { super::$test(&crate::place::Place::sqlite()) })*
        }
        mod nats {
            $(#[test] fn $test() { super::$test(&crate::place::Place::nats()) })*
        }
    };
}

mod claims;
mod files;
mod fleet;
mod memory;
mod order;
mod queue;
mod sessions;
mod tokens;
