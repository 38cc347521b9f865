//! The broker and its proxy, between two sealed networks, with a scripted supervisor.

mod client;
mod control;
mod egress;
mod fetch;
mod models;
mod names;
mod tools;
mod upstreams;
mod world;
