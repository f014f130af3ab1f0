//! One record of a compacted topic.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateRecord {
    pub key: String,
    /// `None` is a tombstone, which removes the key.
    pub value: Option<Vec<u8>>,
}

impl StateRecord {
    pub(crate) fn size(&self) -> usize {
        self.key.len() + self.value.as_ref().map_or(0, Vec::len)
    }
}
