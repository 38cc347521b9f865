mod fixture;
mod questions;
mod refresh;
