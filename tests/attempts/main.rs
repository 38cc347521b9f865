//! Attempts through the real binary, on the real kernel.

mod demo;
