//! Real agents, the model gateway, memory and claims, through the binary.
