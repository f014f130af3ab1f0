mod presets;

use regex_lite::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{
    ColumnName, Effect, Event, Json, MAX_DEPTH, Plan, Result, Selection, Shape, Transform, Value,
};

use crate::binary;
use crate::mask::DEFAULT_TEXT;
use crate::settings::require_columns;
use presets::Preset;

/// One search can read to the end of the text, so only a bound on their number keeps the time linear.
const MAX_MATCHES: usize = 1000;

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// The columns, or places inside them, to search.
    columns: Vec<ColumnName>,
    /// What to find: any of "email", "card" and "phone".
    #[serde(default)]
    presets: Vec<Preset>,
    /// Regular expressions for what else to find.
    patterns: Option<Vec<String>>,
    /// What takes the place of each find.
    #[schemars(extend("default" = DEFAULT_TEXT))]
    text: Option<String>,
}

/// The `redact` transform.
pub struct Redact {
    columns: Selection,
    presets: Vec<Preset>,
    patterns: Vec<Regex>,
    text: String,
}

impl Transform for Redact {
    const NAME: &str = "redact";
    const DESCRIPTION: &str =
        "Hides e-mail addresses, card and phone numbers and other patterns inside text and JSON";
    type Settings = Settings;

    fn bind(
        Settings {
            columns,
            presets,
            patterns,
            text,
        }: Settings,
        plan: &mut Plan,
    ) -> Result<Self> {
        require_columns(&columns)?;
        let compile = |(index, pattern): (usize, &String)| match Regex::new(pattern) {
            Ok(regex) if regex.is_match("") => Err(format!(
                "setting `patterns[{index}]`: it matches empty text"
            )),
            compiled => compiled.map_err(|error| format!("setting `patterns[{index}]`: {error}")),
        };
        let patterns: Vec<_> = patterns
            .iter()
            .flatten()
            .enumerate()
            .map(compile)
            .collect::<Result<_, _>>()?;
        if presets.is_empty() && patterns.is_empty() {
            return Err("give `presets` or `patterns`".into());
        }
        let columns = plan.change_each(&columns, |column| match column.kind.as_str() {
            "text" | "bytes" | "json" | "any" | "array<text>" | "array<bytes>" => {
                Effect::new().hides()
            }
            // A value with a find in it becomes a string, and the others stay as they are.
            _ => Effect::new().hides().kind("json"),
        });
        if columns.is_empty() {
            plan.skip_apply();
        }
        Ok(Self {
            columns,
            presets,
            patterns,
            text: text.unwrap_or_else(|| DEFAULT_TEXT.to_owned()),
        })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        event.change(&self.columns, |value, out| {
            match self.in_value(value, 0)? {
                Some(redacted) => out.set(redacted),
                None => out.keep(),
            }
        })
    }
}

/// Each of these gives `None` if it finds nothing.
impl Redact {
    fn in_value(&self, value: Value, depth: usize) -> Result<Option<Json>> {
        if depth > MAX_DEPTH {
            return Err(format!("the value nests more than {MAX_DEPTH} levels deep").into());
        }
        let mut found = false;
        let redacted = match value.shape() {
            Shape::Null => return Ok(None),
            Shape::Object => {
                let mut members = Vec::new();
                for (name, member) in value.members()? {
                    let name = name.text()?;
                    let (new_name, new) = (self.in_text(&name), self.in_value(member, depth + 1)?);
                    found |= new_name.is_some() || new.is_some();
                    members.push((
                        new_name.map_or(name, Into::into),
                        new.unwrap_or_else(|| Json::new(member)),
                    ));
                }
                Json::object(members)
            }
            Shape::Array => {
                let mut items = Vec::new();
                for item in value.items()? {
                    let new = self.in_value(item, depth + 1)?;
                    found |= new.is_some();
                    items.push(new.unwrap_or_else(|| Json::new(item)));
                }
                Json::new(items.as_slice())
            }
            _ if value.kind() == "bytes" => {
                let text = String::from_utf8(binary::decode(value)?)
                    .map_err(|_| "the bytes are not UTF-8 text")?;
                return Ok(self
                    .in_string(&text, depth)?
                    .map(|text| Json::new(binary::encode(text.as_bytes()))));
            }
            _ => return Ok(self.in_string(&value.text()?, depth)?.map(Json::new)),
        };
        Ok(found.then_some(redacted))
    }

    /// JSON that is stored as text is opened first, since its escapes could hide a find.
    fn in_string(&self, text: &str, depth: usize) -> Result<Option<String>> {
        let document = text
            .trim_ascii_start()
            .starts_with(['{', '[', '"'])
            .then(|| Value::parse(text).ok())
            .flatten();
        let opened = match document {
            Some(document) => self.in_value(document, depth + 1)?.map(Json::into_string),
            None => None,
        };
        Ok(self.in_text(opened.as_deref().unwrap_or(text)).or(opened))
    }

    fn in_text(&self, text: &str) -> Option<String> {
        let mut finds = Vec::new();
        self.presets
            .iter()
            .for_each(|preset| preset.find(text, &mut finds));
        for pattern in &self.patterns {
            let mut matches = pattern.find_iter(text);
            finds.extend(
                matches
                    .by_ref()
                    .take(MAX_MATCHES)
                    .map(|found| found.range()),
            );
            finds.extend(matches.next().map(|found| found.start()..text.len()));
        }
        finds.retain(|found| !found.is_empty());
        if finds.is_empty() {
            return None;
        }
        finds.sort_unstable_by_key(|found| found.start);
        let (mut redacted, mut end) = (String::with_capacity(text.len()), 0);
        for found in finds {
            // Finds that overlap become one.
            if found.start >= end {
                redacted.push_str(&text[end..found.start]);
                redacted.push_str(&self.text);
            }
            end = end.max(found.end);
        }
        redacted.push_str(&text[end..]);
        Some(redacted)
    }
}
