//! What the page shows of the configuration.

#[derive(Default)]
pub struct Settings {
    pub agent: String,
    pub model: Option<String>,
    /// Why the model cannot be called.
    pub problem: Option<String>,
    pub keys: Vec<Key>,
}

/// The key itself never goes to the page.
pub struct Key {
    pub variable: String,
    /// Where it comes from, if it is set.
    pub origin: Option<&'static str>,
}
