mod fixture;
mod questions;
mod upkeep;
