//! The tools, on real files and repositories in temporary folders.

mod browsing;
mod command_lines;
mod commits;
mod cost;
mod editing;
mod fixture;
mod git_tools;
mod patches;
mod paths;
mod programs;
mod symbols;
mod totals;
mod totals_property;
