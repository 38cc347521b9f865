//! One attempt, from a request to a signed receipt.
