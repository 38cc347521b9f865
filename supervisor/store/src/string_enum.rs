//! Closed sets of words.

/// Declares a closed set of words, spelled the same in JSON and on a command line.
macro_rules! string_enum {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[derive(utoipa::ToSchema)]
        // The schema cannot see through a `$word`, so each must be its variant in snake case.
        #[schema(rename_all = "snake_case")]
        pub enum $name {
            $(#[serde(rename = $word)] $variant,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = crate::Error;

            fn from_str(word: &str) -> crate::Result<Self> {
                match word {
                    $($word => Ok(Self::$variant),)*
                    _ => crate::error::invalid(format!(
                        "{word:?} is not a {}; use one of: {}",
                        stringify!($name).to_lowercase(),
                        [$($word),*].join(", "),
                    )),
                }
            }
        }
    };
}
pub(crate) use string_enum;
