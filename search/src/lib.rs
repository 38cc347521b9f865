//! An index of every attempt's events.
