//! Reports: single HTML pages that need no network and no script.
//!
//! [`Table`], [`LineChart`] and [`BarChart`] splice into `maud::html!`, which escapes all text. A body is made of those,
//! [`headlines`], `h2`, `h3` and `p`, with charts of [`Size::Half`] inside a `div.charts`.

mod axis;
mod bars;
mod lines;
mod plot;
mod table;

use std::path::Path;

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};

pub use self::axis::{Axis, Scale};
pub use self::bars::{BarChart, Bars};
pub use self::lines::{Line, LineChart};
pub use self::plot::Size;
pub use self::table::Table;

/// Writes a whole page, with `title` as its heading.
pub fn write(path: &Path, title: &str, body: Markup) -> Result<()> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { main { header { small { "Levee" } h1 { (title) } } (body) } }
        }
    };
    levee_protocol::write_atomically(path, page.into_string().as_bytes())
}

/// A row of large figures, each a name and a value.
pub fn headlines(figures: &[(&str, String)]) -> Markup {
    html! { dl.headlines { @for (name, value) in figures { div { dt { (name) } dd { (value) } } } } }
}
