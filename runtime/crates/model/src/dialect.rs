//! The conventions of a source that show in what is published.

/// Whose conventions for values a source shares, where Debezium's connectors differ in them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Family {
    /// Tables are named `schema.table`.
    #[default]
    Standard,
    /// Tables are named `database.table`, times of day count microseconds, and a snapshot's JSON
    /// values have spaces.
    Mysql,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OriginFieldType {
    Int32,
    Int64,
    Text,
}

/// A member of `source` in Debezium's envelope that says where in the log an event stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OriginField {
    pub name: &'static str,
    pub field_type: OriginFieldType,
    /// Where an event's origin has no value for it, an optional member is null, and any other is
    /// zero or empty.
    pub is_optional: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dialect {
    /// The name that Debezium gives this kind of source, such as `postgresql`.
    pub connector: &'static str,
    pub family: Family,
    /// The database of all the tables. Without it, the first part of a table's name stands in.
    pub database: Option<String>,
    /// The members of `source` after `table`, in order.
    pub origin_fields: &'static [OriginField],
    /// Whether a DELETE has its row in `data` as well as in the before image.
    pub delete_repeats_row: bool,
}

impl Default for Dialect {
    /// Returns the dialect of a source that is no database.
    fn default() -> Self {
        Self {
            connector: "weir",
            family: Family::Standard,
            database: None,
            origin_fields: &[],
            delete_repeats_row: false,
        }
    }
}
