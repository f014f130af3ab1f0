use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{Effect, Event, Glob, Header, Parts, Plan, Result, Selection, Transform};

use crate::place::{Place, text_bytes};
use crate::settings::Pairs;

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
    constants: Vec<(String, Option<Vec<u8>>)>,
    copies: Copies,
    /// The moved values that are not whole columns.
    inside: Selection,
}

impl Transform for Headers {
    const NAME: &str = "header";
    const DESCRIPTION: &str = "Drops headers, and sets them from constants or columns";
    type Settings = Settings;

    fn bind(
        Settings {
            drop,
            insert,
            mut copy,
            take,
        }: Settings,
        plan: &mut Plan,
    ) -> Result<Self> {
        let drop = drop.unwrap_or_default();
        if drop.is_empty()
            && [&insert, &copy, &take]
                .iter()
                .all(|pairs| pairs.0.is_empty())
        {
            return Err("give `drop`, `insert`, `copy` or `move`".into());
        }
        if let Some(name) = drop
            .iter()
            .find(|name| ALWAYS_SENT.contains(&name.as_str()))
        {
            return Err(format!(
                "header `{name}` is always sent; `insert` can give it another value"
            )
            .into());
        }
        insert.0.iter().try_for_each(|(name, _)| check_name(name))?;
        let moved = take.named_columns()?.into_iter().map(|(column, _)| column);
        let (whole, inside): (Vec<_>, Vec<_>) = moved.partition(|column| column.path().is_empty());
        plan.find(&whole)
            .columns()
            .for_each(|column| plan.remove_column(&column.name));
        copy.0.extend(take.0);
        plan.read_parts(Parts::HEADERS);
        plan.write_parts(Parts::HEADERS);
        let constants = insert
            .0
            .into_iter()
            .map(|(name, value)| Ok((name, text_bytes(value.json.value())?)));
        Ok(Self {
            dropped: drop.iter().map(|name| Glob::new(name)).collect(),
            constants: constants.collect::<Result<_>>()?,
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
        self.constants
            .iter()
            .for_each(|(name, value)| set(event, name, value.clone()));
        self.copies.apply(event)?;
        event.remove_selected(&self.inside)
    }
}

/// Headers that are copied from a row.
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
