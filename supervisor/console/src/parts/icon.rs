//! Line icons on a grid of 16.

use maud::{Markup, Render, html};

#[derive(Clone, Copy)]
pub(crate) enum Icon {
    Alert,
    Branch,
    Contrast,
    Globe,
    Keyboard,
    List,
    Search,
    Servers,
    Shield,
}

impl Render for Icon {
    fn render(&self) -> Markup {
        let path = match self {
            Self::Alert => "M8 1.5a6.5 6.5 0 1 0 .01 0M8 4.8v3.7M8 11v.1",
            Self::Branch => {
                "M4.5 2v8.5M4.5 10.5a1.75 1.75 0 1 0 .01 0M11.5 2.5a1.75 1.75 0 1 0 .01 0\
                 M11.5 6c0 3.5-4 2.5-6 4.8"
            }
            Self::Contrast => "M8 2a6 6 0 1 0 .01 0M8 2v12M8 5h5M8 8h6M8 11h5",
            Self::Globe => "M8 2a6 6 0 1 0 .01 0M2 8h12M8 2c-3.5 3-3.5 9 0 12 3.5-3 3.5-9 0-12",
            Self::Keyboard => "M1.5 3.5h13v9h-13zM4.5 6.5h.1M8 6.5h.1M11.5 6.5h.1M5 9.5h6",
            Self::List => "M6 4h8M6 8h8M6 12h8M2.5 4h.5M2.5 8h.5M2.5 12h.5",
            Self::Search => "M7 2.5a4.5 4.5 0 1 0 .01 0M10.5 10.5 14 14",
            Self::Servers => "M2 2.5h12v4.5H2zM2 9h12v4.5H2zM4.5 4.75h.1M4.5 11.25h.1",
            Self::Shield => {
                "M8 1.5l5.5 2v4c0 3.5-2.5 6-5.5 7-3-1-5.5-3.5-5.5-7v-4zM5.7 8l1.7 1.7 3-3.4"
            }
        };
        html! { svg.icon viewBox="0 0 16 16" aria-hidden="true" { path d=(path) {} } }
    }
}
