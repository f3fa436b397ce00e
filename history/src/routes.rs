//! Maps the columns of a row to signals, so that callers can treat wide and long files alike.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::files::Files;
use crate::input::InputFile;
use crate::labels;
use crate::layout::Role;
use crate::rows::Row;

pub struct Routes {
    /// Pairs of a column and the caller's index for the signal in it.
    pub slots: Vec<(usize, usize)>,
    /// The column that holds the row's label.
    pub label: Option<usize>,
}

#[derive(Default)]
pub struct Router {
    inputs: Vec<RouteCache>,
    routes: Vec<Routes>,
    /// The tags and signals of long files that `--ignore` has left out.
    pub ignored: BTreeSet<String>,
}

/// One file's indices into `Router::routes`: a single one for a wide file, or one for each tag of a long file.
#[derive(Default)]
struct RouteCache {
    wide: Option<usize>,
    tags: HashMap<String, usize>,
}

impl Router {
    /// `slot_of` gives the caller's index for a signal's name. Its results are cached.
    #[inline]
    pub fn routes(&mut self, row: &Row<'_>, files: &Files, slot_of: impl FnMut(&str) -> Option<usize>) -> &Routes {
        self.inputs.resize_with(files.inputs.len(), RouteCache::default);
        let cache = &mut self.inputs[row.input_number()];
        let add = |tag| {
            self.routes.push(build_routes(row.input, tag, files, &mut self.ignored, slot_of));
            self.routes.len() - 1
        };
        let position = match row.tag() {
            None => *cache.wide.get_or_insert_with(|| add("")),
            Some(tag) => {
                cache.tags.get(tag).copied().unwrap_or_else(|| *cache.tags.entry(tag.to_owned()).or_insert(add(tag)))
            }
        };
        &self.routes[position]
    }
}

fn build_routes(
    input: &InputFile,
    tag: &str,
    files: &Files,
    ignored: &mut BTreeSet<String>,
    mut slot_of: impl FnMut(&str) -> Option<usize>,
) -> Routes {
    let (layout, options) = (&input.layout, &files.options);
    let mut route = |column: usize, name: &str| Some((column, slot_of(name)?));
    let mut is_ignored = |name: &str| {
        ignored.extend(options.ignores(name).then(|| name.to_owned()));
        options.ignores(name)
    };
    let slots = match layout.long.as_ref().map(|long| long.value) {
        None => layout.columns(Role::Value).filter_map(|(column, name)| route(column, name)).collect(),
        Some(Some(value)) if layout.label.is_none() && labels::priority(tag, options).is_some() => {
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
