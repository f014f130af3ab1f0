//! What is known about JSON that is to become a datum.

#[derive(Clone, Copy, Default)]
pub struct InterpretOptions {
    /// Whether the JSON already is what the schema stores, as in the payload of Connect's JSON.
    pub is_stored_form: bool,
    /// Whether a value that has no counterpart gets Debezium's stand-in, in place of failing.
    pub follows_debezium: bool,
    /// Whether the value is from a snapshot, where Debezium prints some types in another way.
    pub is_snapshot: bool,
}
