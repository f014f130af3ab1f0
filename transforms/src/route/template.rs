//! Makes a topic from a template such as `orders.{tenant_id}.{date:%Y%m}`.

use weir_sdk::{ColumnName, Error, Event, Parts, Plan, Result, Selection, Shape};

use crate::calendar;

const DEFAULT_DATE: &str = "%Y%m%d";
const DATE_FORM: &str =
    "write a date as in {date:%Y%m%d}, with %Y, %y, %m, %d, %F, %j, %G, %V, %H, %M or %S";
const LEGAL: &str = "a topic can hold only ASCII letters, digits, `.`, `_` and `-`";

pub struct Template(Vec<Piece>);

enum Piece {
    Text(String),
    Topic,
    Date(String),
    Column(ColumnName, Selection),
}

impl Template {
    /// Fills in all that the table settles, and asks `plan` for the rest.
    pub fn new(text: &str, plan: &mut Plan) -> Result<Self> {
        Self::parse(text, plan).map_err(|why| Error::new(format!("setting `topic`: {why}")))
    }

    fn parse(mut text: &str, plan: &mut Plan) -> Result<Self> {
        if text.is_empty() {
            return Err("it is empty".into());
        }
        let mut pieces = Vec::new();
        while !text.is_empty() {
            let piece = if let Some(inside) = text.strip_prefix('{') {
                let (placeholder, rest) = inside.split_once('}').ok_or("a `{` has no `}`")?;
                text = rest;
                Piece::new(placeholder, plan)?
            } else {
                let (literal, rest) = text.split_at(text.find('{').unwrap_or(text.len()));
                if !is_legal(literal) {
                    return Err(format!(
                        "{LEGAL}; write a placeholder in plain braces, as in {{table}}"
                    )
                    .into());
                }
                text = rest;
                Piece::Text(literal.to_owned())
            };
            match (pieces.last_mut(), piece) {
                (Some(Piece::Text(before)), Piece::Text(more)) => before.push_str(&more),
                (_, piece) => pieces.push(piece),
            }
        }
        Ok(Self(pieces))
    }

    /// The topic, if it is the same for every event.
    pub fn constant(&self) -> Option<&str> {
        match self.0.as_slice() {
            [Piece::Text(topic)] => Some(topic),
            _ => None,
        }
    }

    pub fn render(&self, event: &Event) -> Result<String> {
        let mut topic = String::with_capacity(64);
        for piece in &self.0 {
            match piece {
                Piece::Text(text) => topic.push_str(text),
                Piece::Topic => topic.push_str(super::current_topic(event)?),
                Piece::Date(format) => {
                    calendar::write(format, calendar::time_of(event)?, &mut topic)?
                }
                Piece::Column(name, selection) => write_column(name, selection, event, &mut topic)?,
            }
        }
        Ok(topic)
    }
}

impl Piece {
    fn new(placeholder: &str, plan: &mut Plan) -> Result<Self> {
        let table = plan.table();
        let (schema, name) = table.name.split_once('.').unzip();
        let text = |text: &str| Ok(Self::Text(text.to_owned()));
        match placeholder
            .split_once(':')
            .map_or((placeholder, None), |(word, rest)| (word, Some(rest)))
        {
            ("table", None) => text(&table.name),
            ("schema", None) => text(
                schema.ok_or_else(|| format!("the table `{}` has no {{schema}}", table.name))?,
            ),
            ("name", None) => text(name.unwrap_or(&table.name)),
            ("topic", None) => table.topic.as_deref().map(text).unwrap_or_else(|| {
                plan.read_parts(Parts::TOPIC);
                Ok(Self::Topic)
            }),
            ("date", format) => {
                let (format, mut sample) = (format.unwrap_or(DEFAULT_DATE), String::new());
                let written = calendar::write(format, jiff::Timestamp::UNIX_EPOCH, &mut sample);
                written
                    .ok()
                    .filter(|()| format.contains('%'))
                    .ok_or(DATE_FORM)?;
                if !is_legal(&sample) {
                    return Err(format!("a date format does not fit: {LEGAL}").into());
                }
                Ok(Self::Date(format.to_owned()))
            }
            ("column", Some(column)) | (column, None) => {
                let name: ColumnName = column.parse()?;
                if name
                    .path()
                    .iter()
                    .chain([name.column()])
                    .any(|part| part.literal().is_none())
                {
                    return Err("a placeholder names one value, so it cannot hold a `*`".into());
                }
                let selection = plan.read(std::slice::from_ref(&name));
                Ok(Self::Column(name, selection))
            }
            _ => Err("only {date:FORMAT} and {column:NAME} take a colon".into()),
        }
    }
}

fn write_column(
    name: &ColumnName,
    selection: &Selection,
    event: &Event,
    topic: &mut String,
) -> Result<()> {
    let mut found = false;
    if let Some(row) = event.row() {
        selection.visit(row, |value| {
            let text = value.text()?;
            let unfit = match value.shape() {
                _ if found => "the path reaches several values",
                Shape::Null => "the value is null",
                Shape::Object | Shape::Array => "the value is an object or an array",
                _ if text.is_empty() => "the value is empty",
                _ if !is_legal(&text) => LEGAL,
                _ => {
                    found = true;
                    topic.push_str(&text);
                    return Ok(());
                }
            };
            Err(format!("cannot make the topic: {unfit}").into())
        })?;
    }
    if found {
        Ok(())
    } else {
        Err(format!(
            "column `{name}`: cannot make the topic: the event does not carry it",
            name = name.as_str()
        )
        .into())
    }
}

fn is_legal(text: &str) -> bool {
    text.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'-'))
}
