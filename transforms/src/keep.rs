//! The `keep` transform: removes all that is not named.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{
    ColumnName, Effect, Event, Glob, Json, Plan, Result, Selection, Shape, Transform, Value,
};

use crate::settings::{is_whole, require_columns};

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// The columns, or places inside them, to keep. The key's columns must be among them.
    columns: Vec<ColumnName>,
}

/// The `keep` transform. The host removes whole columns itself, without handing them over.
pub struct Keep {
    partial: Vec<PartlyKept>,
}

/// A column of which only some places are kept.
struct PartlyKept {
    column: Selection,
    /// The names that lead into it.
    names: Vec<ColumnName>,
}

impl Transform for Keep {
    const NAME: &str = "keep";
    const DESCRIPTION: &str = "Removes all but the named columns, or members and items inside them";
    type Settings = Settings;

    fn bind(settings: Settings, plan: &mut Plan) -> Result<Self> {
        let Settings { columns } = settings;
        require_columns(&columns)?;
        let table = plan.table();
        let kept = plan.find(&columns);
        for key in &table.key {
            if !kept.columns().any(|column| column.name == *key) {
                let remedy = "add it, or limit the step to other tables with `when`";
                return Err(
                    format!("key column `{key}` is not among the `columns`; {remedy}").into(),
                );
            }
        }
        plan.keep_only(kept.columns().map(|column| column.name.as_str()));
        let mut partial = Vec::new();
        for column in kept.columns() {
            let names: Vec<_> = columns
                .iter()
                .filter(|name| name.matches(&table.name, &column.name))
                .cloned()
                .collect();
            if !names.iter().any(is_whole) {
                let effect = Effect::new().hides().nullable();
                let column = plan.change_where(|other| other == column, effect);
                partial.push(PartlyKept { column, names });
            }
        }
        if partial.is_empty() {
            plan.skip_apply();
        }
        Ok(Self { partial })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        for PartlyKept { column, names } in &self.partial {
            let paths: Vec<_> = names.iter().map(|name| name.path()).collect();
            event.change(column, |value, out| match value.shape() {
                // JSON that is stored as text stays text.
                Shape::String => {
                    let text = value.text()?;
                    let pruned = prune(Value::parse(&text)?, &paths)?;
                    out.set(pruned.map(Json::into_string))
                }
                _ => out.set(prune(value, &paths)?),
            })?;
        }
        Ok(())
    }
}

/// Returns what the paths reach in a value, with the objects and arrays around it.
fn prune(value: Value, paths: &[&[Glob]]) -> Result<Option<Json>> {
    if paths.is_empty() {
        return Ok(None);
    }
    let a_path_ends_here = paths.iter().any(|path| path.is_empty());
    if a_path_ends_here {
        return Ok(Some(Json::new(value)));
    }
    match value.shape() {
        Shape::Object => prune_object(value, paths).map(Some),
        Shape::Array => prune_array(value, paths).map(Some),
        Shape::Null => Ok(Some(Json::new(value))),
        Shape::Boolean | Shape::Number | Shape::String => Ok(None),
    }
}

fn prune_object(object: Value, paths: &[&[Glob]]) -> Result<Json> {
    let mut members = Vec::new();
    for (name, member) in object.members()? {
        let name = name.text()?;
        if let Some(pruned) = prune(member, &paths_below(paths, &name))? {
            members.push((name, pruned));
        }
    }
    Ok(Json::object(members))
}

/// A path that starts with an index enters that item. One that starts with a name applies to all.
fn prune_array(array: Value, paths: &[&[Glob]]) -> Result<Json> {
    let (by_index, by_name): (Vec<&[Glob]>, Vec<_>) =
        paths.iter().partition(|path| is_index(&path[0]));
    let mut items = Vec::new();
    for (index, item) in array.items()?.enumerate() {
        let mut below = Vec::new();
        if !by_index.is_empty() {
            below = paths_below(&by_index, &index.to_string());
        }
        below.extend_from_slice(&by_name);
        if let Some(pruned) = prune(item, &below)? {
            items.push(pruned);
        }
    }
    Ok(Json::new(items.as_slice()))
}

/// Returns the rest of each path whose first part matches `name`.
fn paths_below<'a>(paths: &[&'a [Glob]], name: &str) -> Vec<&'a [Glob]> {
    let mut below = Vec::new();
    for path in paths {
        if let Some((first, rest)) = path.split_first()
            && first.matches(name)
        {
            below.push(rest);
        }
    }
    below
}

fn is_index(part: &Glob) -> bool {
    part.to_string()
        .bytes()
        .all(|byte| byte == b'*' || byte.is_ascii_digit())
}
