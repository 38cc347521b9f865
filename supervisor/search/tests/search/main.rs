mod counts;
mod fixture;
mod questions;
mod refresh;
