//! Reports: single HTML pages that need no network and no script.
//!
//! [`Table`], [`LineChart`] and [`BarChart`] splice into `maud::html!`, which escapes all text. A body is made of those,
//! [`headlines`], `h2`, `h3` and `p`, with charts of [`Size::Half`] inside a `div.charts`.

mod axis;
mod bars;
mod lines;
mod plot;
mod table;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};
use maud::{DOCTYPE, Markup, PreEscaped, html};

pub use self::axis::{Axis, Scale};
pub use self::bars::{BarChart, Bars};
pub use self::lines::{Line, LineChart};
pub use self::plot::Size;
pub use self::table::Table;

/// Refuses to put a page in the place of anything else: `--report january.csv february.csv` is an easy slip.
pub fn verify_place(path: &Path) -> Result<()> {
    let is_taken = path.is_dir() || holds_other_data(path);
    ensure!(!is_taken, "{} exists and is not an HTML page; write the report elsewhere", path.display());
    Ok(())
}

/// Writes a whole page, with `title` as its heading.
pub fn write(path: &Path, title: &str, body: Markup) -> Result<()> {
    verify_place(path)?;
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
    levee_onnx::write_atomically(path, page.into_string().as_bytes())
}

fn holds_other_data(path: &Path) -> bool {
    let mut first = [0];
    path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut first)).is_ok() && first != *b"<"
}

/// A row of large figures, each a name and a value.
pub fn headlines(figures: &[(&str, String)]) -> Markup {
    html! { dl.headlines { @for (name, value) in figures { div { dt { (name) } dd { (value) } } } } }
}
