//! Reads `[source]`, and builds the source that its URL means.

use std::sync::Arc;

use weir_config::{Access, Keys, Node, Pattern};
use weir_connector::{
    Admission, ColumnList, Connectors, Selection, Source, SourceContext, SourceKind, TableRules,
};
use weir_model::{Error, Result, Secret};

use super::settings::SourceSettings;
use crate::checkpoint::CursorKey;

/// The URL that means standard input. It is the default.
const STANDARD_INPUT: &str = "-";

/// `[source]`, with its keys checked and those that every source has read.
pub struct SourceSection {
    node: Node,
    kind: &'static SourceKind,
    url: Secret,
    pub selection: Selection,
    pub cursor_key: Option<CursorKey>,
}

/// What the rest of the pipeline file means for the source.
pub struct SourceNeeds<'a> {
    pub pipeline: &'a str,
    pub access: Access,
    pub table_rules: TableRules,
    /// Whether a step, `protect` or an `output` works on rows.
    pub shapes_rows: bool,
}

impl SourceSection {
    pub fn read(node: Node, connectors: &Connectors) -> Result<Self> {
        let url = match node.get("url") {
            Some(url) => Secret::new(url.text()?.trim()),
            None => Secret::new(STANDARD_INPUT),
        };
        let kind = kind_of(&url, connectors)?;
        node.check_keys(&Keys::of::<SourceSettings>().merge((kind.keys)()))?;
        let settings: SourceSettings = node.read_part()?;
        let selection = Selection {
            admission: admission(&settings)?,
            tables: settings.tables,
            exclude: settings.exclude,
            key: settings.key,
        };
        Ok(Self {
            node,
            kind,
            url,
            selection,
            cursor_key: settings.cursor_key,
        })
    }

    pub fn is_standard_input(&self) -> bool {
        self.url.expose() == STANDARD_INPUT
    }

    pub fn build(&self, needs: SourceNeeds<'_>) -> Result<Arc<dyn Source>> {
        let Selection {
            tables,
            exclude,
            key,
            admission,
        } = &self.selection;
        let picks_rows =
            !tables.is_empty() || !exclude.is_empty() || !key.is_empty() || admission.is_listed();
        let url_place = &self.node.get("url").unwrap_or(&self.node).place;
        (self.kind.build)(SourceContext {
            pipeline: needs.pipeline,
            section: &self.node,
            url: self.url.clone(),
            base: url_place.path(""),
            access: needs.access,
            selection: self.selection.clone(),
            table_rules: needs.table_rules,
            needs_rows: picks_rows || needs.shapes_rows,
        })
    }
}

fn kind_of(url: &Secret, connectors: &Connectors) -> Result<&'static SourceKind> {
    let scheme = url
        .expose()
        .split_once("://")
        .map(|(scheme, _)| scheme.to_ascii_lowercase());
    let is_meant = |kind: &&SourceKind| match &scheme {
        Some(scheme) => kind.schemes.contains(&scheme.as_str()),
        None => kind.schemes.is_empty(),
    };
    if let Some(kind) = connectors.sources.iter().find(is_meant) {
        return Ok(kind);
    }
    let mut known: Vec<String> = Vec::new();
    for kind in connectors.sources {
        known.extend(kind.schemes.first().map(|usual| format!("{usual}://")));
    }
    let last = known.pop().unwrap_or_default();
    let cause = format!(
        "{}:// is not a kind of source that Weir reads",
        scheme.unwrap_or_default()
    );
    Err(Error::usage(cause).remedy(format!(
        "give a {} or {last} URL, the path of a JSON Lines file, or - for standard input",
        known.join(", ")
    )))
}

fn admission(settings: &SourceSettings) -> Result<Admission> {
    let Some(columns) = &settings.columns else {
        return match &settings.on_unlisted {
            Some(idle) => Err(idle.error("has no effect without [source.columns]")),
            None => Ok(Admission::default()),
        };
    };
    let mut lists = Vec::new();
    for table in columns.dotted_entries()? {
        lists.push(ColumnList {
            table: Pattern::at(&table, &table.key)?,
            columns: table.read()?,
        });
    }
    let on_unlisted = settings.on_unlisted.as_deref().copied().unwrap_or_default();
    Ok(Admission::listed(lists, on_unlisted))
}
