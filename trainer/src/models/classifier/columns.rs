//! Which columns of a table a classifier learns from.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use levee_history::{Column, Table};
use levee_shared::manifest::MAX_SIGNALS;
use levee_shared::{nearest_names, words};
use rayon::prelude::*;

use super::Setup;
use super::role::Role;

pub struct Choice<'a> {
    pub used: Vec<&'a Column>,
    pub left_out: BTreeMap<Role, Vec<&'a str>>,
}

pub fn choose<'a>(table: &'a Table, setup: Setup<'_>) -> Result<Choice<'a>> {
    let settings = setup.settings;
    let is_ignored = |column: &Column| setup.ignore.iter().any(|name| is_named(column, name));
    let offered: Vec<_> = table.columns.iter().filter(|column| !is_ignored(column)).collect();
    let choice = if settings.columns.is_empty() {
        safe(&offered, table, settings.keep_identifiers)
    } else {
        Choice { used: listed(&offered, &settings.columns)?, left_out: BTreeMap::new() }
    };
    ensure!(
        !choice.used.is_empty(),
        "every column is an identifier, a label or empty; list the ones to learn from under `columns` in the config's [classifier]"
    );
    ensure!(choice.used.len() <= MAX_SIGNALS, "a model takes at most {MAX_SIGNALS} columns, not {}", choice.used.len());
    Ok(choice)
}

fn safe<'a>(offered: &[&'a Column], table: &Table, keep_identifiers: bool) -> Choice<'a> {
    let role_of = |column: &&Column| {
        let is_time = table.time_column.as_ref() == Some(&column.name);
        if is_time { Some(Role::Time) } else { Role::of(column, &table.labels) }
    };
    let roles: Vec<_> = offered.par_iter().map(role_of).collect();
    let mut choice = Choice { used: Vec::new(), left_out: BTreeMap::new() };
    for (&column, role) in offered.iter().zip(roles) {
        match role.filter(|role| !(keep_identifiers && role.is_identifier())) {
            Some(role) => choice.left_out.entry(role).or_default().push(&column.name),
            None => choice.used.push(column),
        }
    }
    choice
}

fn listed<'a>(offered: &[&'a Column], names: &[String]) -> Result<Vec<&'a Column>> {
    let mut used: Vec<&Column> = Vec::new();
    for name in names {
        let exact = offered.iter().find(|column| column.name == *name);
        let column = exact.or_else(|| offered.iter().find(|column| is_named(column, name))).with_context(|| {
            let nearest = nearest_names(name, offered.iter().map(|column| column.name.as_str()));
            let hint = nearest.first().map(|nearest| format!("; did you mean {nearest:?}?")).unwrap_or_default();
            format!("classifier.columns lists {name:?}, which the data does not have{hint}")
        })?;
        ensure!(used.iter().all(|other| other.name != column.name), "classifier.columns lists {name:?} twice");
        used.push(column);
    }
    Ok(used)
}

/// Zeek's and ToN_IoT's names for a field both find it.
fn is_named(column: &Column, name: &str) -> bool {
    words::flow_field(&column.name).eq_ignore_ascii_case(words::flow_field(name))
}
