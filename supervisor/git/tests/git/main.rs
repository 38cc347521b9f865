//! The workspace crate through its public interface, with real git and a real overlay.

mod changes;
mod checkouts;
mod fixture;
mod gate;
mod publishing;
mod random;
mod setup;
mod sources;
mod subverted;
mod urls;
