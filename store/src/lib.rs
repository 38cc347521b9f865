//! Memory, claims, the queue, sessions and tokens, on one host or in a fleet.
