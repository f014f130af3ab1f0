//! What `export!` expands to: the WIT's exports, served from a list of transforms.

use std::marker::PhantomData;

use schemars::generate::SchemaSettings;
pub use wit_bindgen::rt;

use crate::bindings::exports::weir::transform::step;
use crate::{Error, Event, Plan, Result, Table, Transform, event, settings, wit};

/// The transforms of a component.
pub trait Catalog: 'static {
    const ENTRIES: &[Entry];
}

/// One transform, whatever its type.
pub struct Entry {
    name: &'static str,
    description: &'static str,
    schema: fn(schemars::SchemaGenerator) -> schemars::Schema,
    bind: fn(&str, Table) -> Result<Bound>,
}

impl Entry {
    pub const fn of<T: Transform>() -> Self {
        Self {
            name: T::NAME,
            description: T::DESCRIPTION,
            schema: schemars::SchemaGenerator::into_root_schema_for::<T::Settings>,
            bind: Bound::new::<T>,
        }
    }

    pub(crate) fn describe(&self) -> serde_json::Value {
        let generator =
            SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
        let mut schema = (self.schema)(generator.into_generator());
        schema.remove("title");
        if schema.get("properties").is_some()
            && schema.get("oneOf").or(schema.get("anyOf")).is_none()
        {
            schema
                .ensure_object()
                .entry("additionalProperties")
                .or_insert(false.into());
        }
        let members = [
            ("name", self.name.into()),
            ("description", self.description.into()),
            ("settings", schema.to_value()),
        ];
        members.into_iter().collect::<serde_json::Value>()
    }
}

type Apply = dyn Fn(&mut Event) -> Result<()>;

/// A transform bound to a table.
pub(crate) struct Bound {
    pub table: Table,
    pub plan: wit::Plan,
    apply: Box<Apply>,
}

impl Bound {
    pub fn new<T: Transform>(config: &str, table: Table) -> Result<Self> {
        let mut plan = Plan::new(&table);
        let transform = T::bind(settings::read(config)?, &mut plan)?;
        Ok(Self {
            plan: plan.declared,
            table,
            apply: Box::new(move |event| transform.apply(event)),
        })
    }

    pub fn apply(&self, events: &[wit::Event]) -> Vec<wit::Outcome> {
        let one_column = matches!(self.plan.reads.as_deref(), Some([_]));
        event::apply_all(&self.table, one_column, events, &*self.apply)
    }
}

pub struct Exports<C>(PhantomData<C>);

impl<C: Catalog> step::Guest for Exports<C> {
    type Transform = Instance<C>;

    fn describe() -> String {
        let transforms: serde_json::Value = C::ENTRIES.iter().map(Entry::describe).collect();
        format!(r#"{{"transforms":{transforms}}}"#)
    }
}

pub struct Instance<C>(Bound, PhantomData<C>);

impl<C: Catalog> step::GuestTransform for Instance<C> {
    fn bind(name: String, config: String, table: Table) -> Result<step::Transform, String> {
        let bound = find(C::ENTRIES, &name).and_then(|entry| (entry.bind)(&config, table));
        bound
            .map(|bound| step::Transform::new(Self(bound, PhantomData)))
            .map_err(|error| error.to_string())
    }

    fn plan(&self) -> wit::Plan {
        self.0.plan.clone()
    }

    fn apply(&self, events: Vec<wit::Event>) -> Vec<wit::Outcome> {
        self.0.apply(&events)
    }
}

fn find<'a>(entries: &'a [Entry], name: &str) -> Result<&'a Entry> {
    entries
        .iter()
        .find(|entry| entry.name == name)
        .ok_or_else(|| {
            let known: Vec<_> = entries.iter().map(|entry| entry.name).collect();
            Error::new(format!(
                "the component has no transform named `{name}`; it has {}",
                known.join(", ")
            ))
        })
}
