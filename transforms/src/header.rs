//! The `header` transform: drops and sets a message's headers.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{Effect, Event, Glob, Header, Parts, Plan, Result, Selection, Transform};

use crate::pairs::Pairs;
use crate::place::{Place, text_bytes};
use crate::settings::is_whole;

/// The host adds these after the last step, unless a step has set them.
const ALWAYS_SENT: [&str; 3] = ["cdc-table", "cdc-operation", "content-type"];

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// Headers of earlier steps to remove, by name or glob.
    drop: Option<Vec<String>>,
    /// Constant headers, as { name = VALUE }.
    #[serde(default)]
    insert: Pairs,
    /// Headers from columns, or from places inside them, as { COLUMN = "name" }.
    #[serde(default)]
    copy: Pairs,
    /// The same, and the value leaves the row.
    #[serde(default, rename = "move")]
    take: Pairs,
}

/// The `header` transform.
pub struct Headers {
    dropped: Vec<Glob>,
    constants: Vec<Header>,
    copies: Copies,
    /// The moved values that are not whole columns.
    inside: Selection,
}

impl Transform for Headers {
    const NAME: &str = "header";
    const DESCRIPTION: &str = "Drops headers, and sets them from constants or columns";
    type Settings = Settings;

    fn bind(settings: Settings, plan: &mut Plan) -> Result<Self> {
        let Settings {
            drop,
            insert,
            mut copy,
            take,
        } = settings;
        let drop = drop.unwrap_or_default();
        if drop.is_empty() && insert.is_empty() && copy.is_empty() && take.is_empty() {
            return Err("give `drop`, `insert`, `copy` or `move`".into());
        }
        for name in &drop {
            if ALWAYS_SENT.contains(&name.as_str()) {
                let remedy = "`insert` can give it another value";
                return Err(format!("header `{name}` is always sent; {remedy}").into());
            }
        }
        let mut constants = Vec::new();
        for (name, constant) in insert.0 {
            check_name(&name)?;
            let value = text_bytes(constant.json.value())?;
            constants.push(Header { name, value });
        }

        // A move is a copy and a removal. The host removes whole columns, and `apply` the rest.
        let moved = take.named_columns()?.into_iter().map(|(column, _)| column);
        let (whole, inside): (Vec<_>, Vec<_>) = moved.partition(is_whole);
        for column in plan.find(&whole).columns() {
            plan.remove_column(&column.name);
        }
        copy.0.extend(take.0);

        plan.read_parts(Parts::HEADERS);
        plan.write_parts(Parts::HEADERS);
        Ok(Self {
            dropped: drop.iter().map(|name| Glob::new(name)).collect(),
            constants,
            copies: Copies::new(&copy, plan)?,
            inside: plan.change(&inside, Effect::new()),
        })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        let is_dropped =
            |header: &Header| self.dropped.iter().any(|glob| glob.matches(&header.name));
        if event.headers().iter().any(is_dropped) {
            event.headers_mut().retain(|header| !is_dropped(header));
        }
        for header in &self.constants {
            set(event, &header.name, header.value.clone());
        }
        self.copies.apply(event)?;
        event.remove_selected(&self.inside)
    }
}

/// Headers that are copied from a row: where each value is, and the header's name.
pub struct Copies(Vec<(Place, String)>);

impl Copies {
    pub fn new(pairs: &Pairs, plan: &mut Plan) -> Result<Self> {
        let mut copies = Vec::new();
        for (column, name) in pairs.named_columns()? {
            check_name(&name)?;
            copies.push((Place::new(column, plan)?, name));
        }
        Ok(Self(copies))
    }

    /// An absent column sets no header, and a null one sets a null header.
    pub fn apply(&self, event: &mut Event) -> Result<()> {
        for (place, name) in &self.0 {
            if let Some(value) = place.read(event.row(), text_bytes)? {
                set(event, name, value);
            }
        }
        Ok(())
    }
}

pub fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.contains('\0') {
        Err("a header's name is empty or holds a NUL".into())
    } else {
        Ok(())
    }
}

/// Sets a header in place of any of that name.
pub fn set(event: &mut Event, name: &str, value: Option<Vec<u8>>) {
    let headers = event.headers_mut();
    headers.retain(|header| header.name != name);
    headers.push(Header {
        name: name.to_owned(),
        value,
    });
}
