use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{
    ColumnName, Effect, Event, Glob, Json, Plan, Result, Selection, Shape, Transform, Value,
};

use crate::settings::require_columns;

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// The columns, or places inside them, to keep. The key's columns must be among them.
    columns: Vec<ColumnName>,
}

/// The `keep` transform. The host removes whole columns itself, without handing them over.
pub struct Keep {
    /// Each column that is kept in part, with the names that lead into it.
    partial: Vec<(Selection, Vec<ColumnName>)>,
}

impl Transform for Keep {
    const NAME: &str = "keep";
    const DESCRIPTION: &str = "Removes all but the named columns, or members and items inside them";
    type Settings = Settings;

    fn bind(Settings { columns }: Settings, plan: &mut Plan) -> Result<Self> {
        require_columns(&columns)?;
        let (table, kept) = (plan.table(), plan.find(&columns));
        if let Some(key) = table
            .key
            .iter()
            .find(|&key| kept.columns().all(|column| column.name != *key))
        {
            let remedy = "add it, or limit the step to other tables with `when`";
            return Err(format!("key column `{key}` is not among the `columns`; {remedy}").into());
        }
        plan.keep_only(kept.columns().map(|column| column.name.as_str()));
        let mut partial = Vec::new();
        for column in kept.columns() {
            let names: Vec<_> = columns
                .iter()
                .filter(|name| name.matches(&table.name, &column.name))
                .cloned()
                .collect();
            if names.iter().all(|name| !name.path().is_empty()) {
                partial.push((
                    plan.change_where(|other| other == column, Effect::new().hides().nullable()),
                    names,
                ));
            }
        }
        if partial.is_empty() {
            plan.skip_apply();
        }
        Ok(Self { partial })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        for (column, names) in &self.partial {
            let paths: Vec<_> = names.iter().map(|name| name.path()).collect();
            event.change(column, |value, out| match value.shape() {
                Shape::String => {
                    let text = value.text()?;
                    out.set(prune(Value::parse(&text)?, &paths)?.map(Json::into_string))
                }
                _ => out.set(prune(value, &paths)?),
            })?;
        }
        Ok(())
    }
}

/// What the paths reach in a value, with the objects and arrays around it.
fn prune(value: Value, paths: &[&[Glob]]) -> Result<Option<Json>> {
    Ok(match value.shape() {
        _ if paths.is_empty() => None,
        _ if paths.iter().any(|path| path.is_empty()) => Some(Json::new(value)),
        Shape::Object => {
            let mut members = Vec::new();
            for (name, member) in value.members()? {
                let name = name.text()?;
                let below: Vec<_> = paths
                    .iter()
                    .filter(|path| path[0].matches(&name))
                    .map(|path| &path[1..])
                    .collect();
                members.extend(prune(member, &below)?.map(|member| (name, member)));
            }
            Some(Json::object(members))
        }
        Shape::Array => {
            let is_index = |glob: &Glob| {
                glob.to_string()
                    .bytes()
                    .all(|byte| byte == b'*' || byte.is_ascii_digit())
            };
            let (indexed, named): (Vec<&[Glob]>, Vec<_>) =
                paths.iter().partition(|path| is_index(&path[0]));
            let mut items = Vec::new();
            for (index, item) in value.items()?.enumerate() {
                let entered = indexed
                    .iter()
                    .filter(|path| path[0].matches(&index.to_string()))
                    .map(|path| &path[1..]);
                items.extend(prune(
                    item,
                    &entered.chain(named.iter().copied()).collect::<Vec<_>>(),
                )?);
            }
            Some(Json::new(items.as_slice()))
        }
        Shape::Null => Some(Json::new(value)),
        Shape::Boolean | Shape::Number | Shape::String => None,
    })
}
