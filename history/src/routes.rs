//! Makes wide and long files alike: a row is some columns, each with a place to go.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::files::Files;
use crate::labels;
use crate::layout::Role;
use crate::rows::Row;
use crate::sheet::Sheet;

pub struct Routes {
    /// Columns, each with a position among whatever the reader collects.
    pub slots: Vec<(usize, usize)>,
    /// The column that holds the row's label.
    pub label: Option<usize>,
}

#[derive(Default)]
pub struct Router {
    sheets: Vec<Known>,
    routes: Vec<Routes>,
    /// The tags and signals of long files that `--ignore` has left out.
    pub ignored: BTreeSet<String>,
}

/// Where the routes of one sheet are: all its rows' if it is wide, and each tag's if it is long.
#[derive(Default)]
struct Known {
    wide: Option<usize>,
    tags: HashMap<String, usize>,
}

impl Router {
    /// `slot_of` is asked once about each signal's name.
    #[inline]
    pub fn routes(&mut self, row: &Row<'_>, files: &Files, slot_of: impl FnMut(&str) -> Option<usize>) -> &Routes {
        self.sheets.resize_with(files.sheets.len(), Known::default);
        let known = &mut self.sheets[row.sheet_number()];
        let add = |tag| {
            self.routes.push(plan(row.sheet, tag, files, &mut self.ignored, slot_of));
            self.routes.len() - 1
        };
        let position = match row.tag() {
            None => *known.wide.get_or_insert_with(|| add("")),
            Some(tag) => {
                known.tags.get(tag).copied().unwrap_or_else(|| *known.tags.entry(tag.to_owned()).or_insert(add(tag)))
            }
        };
        &self.routes[position]
    }
}

fn plan(
    sheet: &Sheet,
    tag: &str,
    files: &Files,
    ignored: &mut BTreeSet<String>,
    mut slot_of: impl FnMut(&str) -> Option<usize>,
) -> Routes {
    let (layout, options) = (&sheet.layout, &files.options);
    let mut route = |column: usize, name: &str| Some((column, slot_of(name)?));
    let mut is_ignored = |name: &str| {
        ignored.extend(options.ignores(name).then(|| name.to_owned()));
        options.ignores(name)
    };
    let slots = match layout.long.as_ref().map(|long| long.value) {
        None => layout.columns(Role::Value).filter_map(|(column, name)| route(column, name)).collect(),
        Some(Some(value)) if layout.label.is_none() && labels::claim(tag, options).is_some() => {
            files.note_label(tag);
            return Routes { slots: Vec::new(), label: Some(value) };
        }
        Some(_) if tag.is_empty() || is_ignored(tag) || labels::is_label(tag, options) => Vec::new(),
        Some(Some(value)) => route(value, tag).into_iter().collect(),
        Some(None) => {
            let named = layout.columns(Role::Value).map(|(column, name)| (column, format!("{tag}.{name}")));
            named.filter(|(_, name)| !is_ignored(name)).filter_map(|(column, name)| route(column, &name)).collect()
        }
    };
    Routes { slots, label: layout.label }
}
