//! The control-plane API and the workers behind it.
