//! Mutation fuzzing of the parsers that read what a stranger wrote. `scripts/fuzz` runs it longer.

mod baseline;
mod egress;
mod engine;
mod layers;
mod requests;
mod usage;
