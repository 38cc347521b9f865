//! Claims, from a suggestion to an agent that is told of it.
