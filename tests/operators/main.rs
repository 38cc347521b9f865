//! What an operator does: install, check, configure and tidy up.
