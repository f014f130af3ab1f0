//! One event, as a transform reads and changes it.

use crate::changes::Changes;
use crate::output::Verdict;
use crate::selection::Target;
use crate::walk::Change;
use crate::{
    Done, Error, Header, Operation, Output, Payload, Result, Row, Selection, Table, ToJson, Value,
    wit,
};

/// One of an event's two rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Image {
    /// The row after the change.
    Data,
    /// The before image.
    OldData,
}

/// A change to a row.
///
/// The methods that read give the event as it came in, and give a column or a part only if the
/// [`Plan`](crate::Plan) reads it. The methods that write need the plan to declare it.
pub struct Event<'a> {
    table: &'a Table,
    /// Whether the plan reads just one column.
    one_column: bool,
    input: &'a wit::Event,
    changes: Changes,
    discarded: bool,
    parts: Option<Vec<wit::Patch>>,
}

impl<'a> Event<'a> {
    /// The table that the transform was bound to.
    pub fn table(&self) -> &'a Table {
        self.table
    }

    /// What happened to the row.
    pub fn operation(&self) -> Operation {
        self.input.operation
    }

    /// The commit time, in microseconds since 1970 in UTC.
    pub fn timestamp_micros(&self) -> i64 {
        self.input.timestamp_micros
    }

    /// The row after the change, if it has any of the columns that the plan reads.
    pub fn data(&self) -> Option<Row<'a>> {
        Some(Row {
            json: self.input.data.as_deref()?,
            columns: &self.table.columns,
        })
    }

    /// The before image, if there is one with any of the columns that the plan reads.
    pub fn old_data(&self) -> Option<Row<'a>> {
        Some(Row {
            json: self.input.old_data.as_deref()?,
            columns: &self.table.columns,
        })
    }

    /// The row that the event is about: for a delete the before image if present, otherwise `data`.
    pub fn row(&self) -> Option<Row<'a>> {
        self.old_data()
            .filter(|_| self.operation() == Operation::Delete)
            .or_else(|| self.data())
    }

    /// Each image that has any of the columns that the plan reads, `data` first.
    pub fn images(&self) -> impl Iterator<Item = (Image, Row<'a>)> + use<'a> {
        let images = [
            (Image::Data, self.data()),
            (Image::OldData, self.old_data()),
        ];
        images
            .into_iter()
            .filter_map(|(image, row)| Some((image, row?)))
    }

    /// A column of [`row`](Self::row). `None` means that it is absent, which differs from null.
    pub fn get(&self, column: &str) -> Option<Value<'a>> {
        self.row()?.get(column)
    }

    /// The message's key.
    pub fn key(&self) -> Option<&'a Payload> {
        self.input.key.as_ref()
    }

    /// The topic, as earlier steps left it.
    pub fn topic(&self) -> Option<&'a str> {
        self.input.topic.as_deref()
    }

    /// The partition, if one was chosen.
    pub fn partition(&self) -> Option<u32> {
        self.input.partition
    }

    /// The headers that earlier steps set.
    pub fn headers(&self) -> &'a [Header] {
        self.input.headers.as_deref().unwrap_or_default()
    }

    /// An object with the source position, the transaction and the like.
    pub fn metadata(&self) -> Option<Value<'a>> {
        Some(Value {
            json: self.input.metadata.as_deref()?,
            kind: "json",
        })
    }

    /// The message's value, where it is not a row.
    pub fn body(&self) -> Option<&'a Payload> {
        self.input.body.as_ref()
    }

    /// Changes each selected value, in both images. Null stays null, and absent stays absent.
    ///
    /// A value that this transform has already changed is handed over as it was left.
    pub fn change(
        &mut self,
        selection: &Selection,
        mut change: impl FnMut(Value, Output) -> Result<Done>,
    ) -> Result<()> {
        self.rewrite(selection, &mut |value, out| {
            if value.is_null() {
                out.keep()
            } else {
                change(value, out)
            }
        })
    }

    /// The same as [`change`](Self::change), but nulls are handed over too.
    pub fn change_with_nulls(
        &mut self,
        selection: &Selection,
        mut change: impl FnMut(Value, Output) -> Result<Done>,
    ) -> Result<()> {
        self.rewrite(selection, &mut change)
    }

    /// Takes each selected member, item or column out of both images.
    pub fn remove_selected(&mut self, selection: &Selection) -> Result<()> {
        self.rewrite(selection, &mut |_, out| out.remove())
    }

    fn rewrite(&mut self, selection: &Selection, change: &mut Change) -> Result<()> {
        if let Some(row) = &self.input.data {
            self.rewrite_row(Image::Data, row, selection, change)?;
        }
        if let Some(row) = &self.input.old_data {
            self.rewrite_row(Image::OldData, row, selection, change)?;
        }
        Ok(())
    }

    fn rewrite_row(
        &mut self,
        image: Image,
        row: &str,
        selection: &Selection,
        change: &mut Change,
    ) -> Result<()> {
        match self.one_column.then(|| selection.alone_in(row)).flatten() {
            Some((target, json)) => self.rewrite_column(image, target, json, change),
            None => selection.each_in(row, |target, json| {
                self.rewrite_column(image, target, json, change)
            }),
        }
    }

    #[inline(always)]
    fn rewrite_column(
        &mut self,
        image: Image,
        target: &Target,
        json: &str,
        change: &mut Change,
    ) -> Result<()> {
        if self.edits(image).change(target, json, change)? == Verdict::Removed {
            self.changes.remove(&target.column.name);
        }
        Ok(())
    }

    /// Sets a column in both images. An event without a before image does not gain one, and a
    /// delete whose `data` is empty keeps it so.
    pub fn set(&mut self, column: &str, value: impl ToJson) {
        self.set_in(Image::Data, column, &value);
        if matches!(self.operation(), Operation::Update | Operation::Delete)
            || self.input.old_data.is_some()
        {
            self.set_in(Image::OldData, column, &value);
        }
    }

    /// Sets a column in one image. A truncate has no row, and stays without one.
    pub fn set_in(&mut self, image: Image, column: &str, value: impl ToJson) {
        if self.operation() != Operation::Truncate {
            self.edits(image).set(column, &value);
        }
    }

    #[inline]
    fn edits(&mut self, image: Image) -> &mut crate::changes::Edits {
        match image {
            Image::Data => &mut self.changes.data,
            Image::OldData => &mut self.changes.old_data,
        }
    }

    /// Takes a column out of both images, even if it is also set.
    pub fn remove(&mut self, column: &str) {
        self.changes.remove(column);
    }

    /// Replaces the message's key.
    pub fn set_key(&mut self, key: Payload) {
        self.changes.rest().key = Some(key);
    }

    /// Sends the event to this topic.
    pub fn set_topic(&mut self, topic: impl Into<String>) {
        self.changes.rest().topic = Some(topic.into());
    }

    /// Sends the event to this partition.
    pub fn set_partition(&mut self, partition: u32) {
        self.changes.rest().partition = Some(partition);
    }

    /// The headers to send. They start as [`headers`](Self::headers), so a plan that does not
    /// read the headers replaces those of earlier steps.
    pub fn headers_mut(&mut self) -> &mut Vec<Header> {
        let earlier = self.headers();
        self.changes
            .rest()
            .headers
            .get_or_insert_with(|| earlier.to_vec())
    }

    /// Sends this in place of the envelope. [`Payload::Null`] makes a tombstone.
    pub fn set_body(&mut self, body: Payload) {
        self.changes.rest().body = Some(body);
    }

    /// Sends nothing for this event.
    pub fn discard(&mut self) {
        self.discarded = true;
    }

    /// Sends one event for each item, in place of this one. Each starts with the changes made so
    /// far and is finished by `make`, which may discard it.
    ///
    /// This must be the last change. If no event is left, that counts as a discard.
    pub fn split<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut make: impl FnMut(T, &mut Event<'a>) -> Result<()>,
    ) -> Result<()> {
        if self.parts.is_some() {
            return Err(Error::new("the transform split an event twice"));
        }
        let shared = std::mem::take(&mut self.changes);
        let mut parts = Vec::new();
        for item in items {
            let mut part = Event {
                changes: shared.clone(),
                ..Event::new(self.table, self.one_column, self.input)
            };
            make(item, &mut part)?;
            if part.parts.is_none() && !part.discarded {
                parts.push(part.changes.take());
            } else if let wit::Outcome::Split(nested) = part.finish_unusual()? {
                parts.extend(nested);
            }
        }
        self.parts = Some(parts);
        Ok(())
    }

    fn new(table: &'a Table, one_column: bool, input: &'a wit::Event) -> Self {
        Self {
            table,
            one_column,
            input,
            changes: Changes::default(),
            discarded: false,
            parts: None,
        }
    }

    /// The outcome of an event that was discarded or split. This is then ready for another event.
    #[inline(never)]
    fn finish_unusual(&mut self) -> Result<wit::Outcome> {
        let changes = std::mem::take(&mut self.changes);
        match (std::mem::take(&mut self.discarded), self.parts.take()) {
            // Going on would lose the change, which could be a mask.
            (false, Some(_)) if !changes.is_empty() => {
                Err("the transform changed an event after splitting it".into())
            }
            (false, Some(parts)) if !parts.is_empty() => Ok(wit::Outcome::Split(parts)),
            _ => Ok(wit::Outcome::Discard),
        }
    }
}

/// Runs `apply` on each event of a batch.
pub(crate) fn apply_all(
    table: &Table,
    one_column: bool,
    inputs: &[wit::Event],
    apply: &dyn Fn(&mut Event) -> Result<()>,
) -> Vec<wit::Outcome> {
    let Some(first) = inputs.first() else {
        return Vec::new();
    };
    let mut event = Event::new(table, one_column, first);
    let outcomes = inputs.iter().map(|input| {
        event.input = input;
        let applied = apply(&mut event);
        if applied.is_err() || event.discarded || event.parts.is_some() {
            applied
                .and(event.finish_unusual())
                .unwrap_or_else(|error| wit::Outcome::Fail(error.to_string()))
        } else if event.changes.is_empty() {
            wit::Outcome::Keep
        } else {
            wit::Outcome::Edit(event.changes.take())
        }
    });
    outcomes.collect()
}
