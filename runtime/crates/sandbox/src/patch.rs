//! Applies what a guest returns, and trusts none of it.
//!
//! A refusal completes a sentence about the guest. It quotes no text that the guest made up while
//! it had a row in hand, since that may be the row's.

use weir_model::{Event, Header, Operation, Payload, RowId, Rows, Span, json, topic};

use crate::BoundStep;
use crate::abi::{self, Parts, Patch};
use crate::binding::USE_HASH;

/// Each header adds bytes of framing that the size limit does not count.
const MAX_HEADERS: usize = 1000;

impl BoundStep {
    pub(crate) fn patch(
        &mut self,
        rows: &mut Rows,
        event: &mut Event,
        patch: Patch,
    ) -> Result<(), String> {
        if event.operation != Operation::Truncate {
            let same_key = self.same_key_in_both_images(rows, event);
            // A DELETE whose `data` is empty keeps it so, which a guest that adds a column cannot see to.
            let stays_empty = event.operation == Operation::Delete && event.data.is_none();
            if let (Some(object), false) = (&patch.data, stays_empty) {
                let row = *event.data.get_or_insert_with(|| rows.add());
                self.set_columns(rows, row, object)?;
            }
            if let (Some(object), Some(row)) = (&patch.old_data, event.old) {
                self.set_columns(rows, row, object)?;
            }
            if same_key == Some(true) && self.same_key_in_both_images(rows, event) == Some(false) {
                return Err("changed a key column differently in `data` and `oldData`".into());
            }
            for name in patch.remove.iter().flatten() {
                self.remove_column(rows, event, name)?;
            }
        }
        self.set_parts(event, patch)
    }

    /// Does for one event what the plan leaves to the host and could not be settled by the shape.
    pub(crate) fn finish(&self, rows: &mut Rows, event: &mut Event) {
        if !self.conditional {
            if let (Some(parts), Some(_)) = (&mut event.parts, &self.effect.topic) {
                parts.topic = None;
            }
        } else {
            for row in [event.data, event.old].into_iter().flatten() {
                for (from, to) in &self.effect.renames {
                    rows.set_span(row, to.slot, rows.span(row, from.slot));
                }
                for field in self
                    .effect
                    .removes
                    .iter()
                    .chain(self.effect.renames.iter().map(|(from, _)| from))
                {
                    rows.set_span(row, field.slot, Span::ABSENT);
                }
            }
            if let Some(topic) = &self.effect.topic {
                event.parts_mut().topic = Some(topic.clone());
            }
        }
        if let (Some(parts), true) = (&mut event.parts, self.effect.rekeys) {
            parts.key = None;
        }
    }

    /// Whether [`BoundStep::finish`] can have anything to do.
    pub(crate) fn needs_finish(&self) -> bool {
        self.conditional
            || self.effect.rekeys
            || (self.effect.topic.is_some() && self.input.topic_varies)
    }

    fn same_key_in_both_images(&self, rows: &Rows, event: &Event) -> Option<bool> {
        let (data, old) = (event.data?, event.old?);
        let differs = |slot| matches!((rows.get(data, slot), rows.get(old, slot)), (Some(a), Some(b)) if a != b);
        Some(!self.input.key.iter().any(|field| differs(field.slot)))
    }

    fn set_columns(&mut self, rows: &mut Rows, row: RowId, object: &str) -> Result<(), String> {
        let (mut result, mut expected) = (Ok(()), 0);
        let parsed = json::members(object, |name, value| {
            if result.is_err() {
                return;
            }
            // Columns mostly come back in the plan's order, which saves a look-up.
            let next = self
                .effect
                .writes
                .as_ref()
                .and_then(|writes| writes.get(expected));
            expected += 1;
            let slot = match next.filter(|write| write.field.name() == name) {
                Some(write) => Ok(write.field.slot),
                None => self.slot_to_write(rows, row, &name, value),
            };
            result = slot.map(|slot| rows.write(row, slot, |out| json::write_compact(out, value)));
        });
        parsed
            .map_err(|error| format!("returned a row that is {error}"))
            .and(result)
    }

    fn slot_to_write(
        &mut self,
        rows: &mut Rows,
        row: RowId,
        name: &str,
        value: &str,
    ) -> Result<usize, String> {
        match (self.writable.get(name), &self.effect.writes) {
            (Some(&slot), None)
                if self.output.is_key(slot) && rows.get(row, slot) != Some(value) =>
            {
                Err(format!(
                    "changed key column {name} without declaring that it keeps rows apart; {USE_HASH}"
                ))
            }
            (Some(&slot), _) => Ok(slot),
            (None, None) => self
                .add_undeclared(name)
                .inspect(|_| rows.widen(self.output.width.next_multiple_of(8))),
            (None, Some(_)) => Err(self.not_writable("wrote", name)),
        }
    }

    fn remove_column(&self, rows: &mut Rows, event: &Event, name: &str) -> Result<(), String> {
        match self.writable.get(name) {
            Some(&slot) if self.output.is_key(slot) => {
                return Err(format!("removed key column {name}; {USE_HASH}"));
            }
            Some(&slot) => [event.data, event.old]
                .into_iter()
                .flatten()
                .for_each(|row| rows.set_span(row, slot, Span::ABSENT)),
            None if self.effect.writes.is_none() && self.input.field(name).is_none() => {}
            None => return Err(self.not_writable("removed", name)),
        }
        Ok(())
    }

    fn not_writable(&self, verb: &str, name: &str) -> String {
        match self.input.field(name) {
            Some(_) => format!("{verb} column {name}, which is outside its grant or its plan"),
            None => format!("{verb} a column that its plan does not declare"),
        }
    }

    fn set_parts(&self, event: &mut Event, patch: Patch) -> Result<(), String> {
        let declared = |part, name| match self.plan.writes_parts.contains(part) {
            true => Ok(()),
            false => Err(format!("set the {name}, which its plan does not declare")),
        };
        if let Some(key) = patch.key {
            declared(Parts::KEY, "key")?;
            event.parts_mut().key = Some(payload(key, "key")?);
        }
        if let Some(name) = patch.topic {
            declared(Parts::TOPIC, "topic")?;
            if let Some(fault) = topic::fault(&name) {
                return Err(format!("chose a topic name that {fault}"));
            }
            event.parts_mut().topic = Some(name);
        }
        if let Some(partition) = patch.partition {
            declared(Parts::PARTITION, "partition")?;
            i32::try_from(partition)
                .map_err(|_| "chose a partition that is negative or too large for Kafka")?;
            event.parts_mut().partition = Some(partition);
        }
        if let Some(headers) = patch.headers {
            declared(Parts::HEADERS, "headers")?;
            if headers.len() > MAX_HEADERS {
                return Err(format!("set more than {MAX_HEADERS} headers"));
            }
            if headers
                .iter()
                .any(|header| header.name.is_empty() || header.name.contains('\0'))
            {
                return Err("set a header whose name is empty or holds a NUL".into());
            }
            event.parts_mut().headers = headers
                .into_iter()
                .map(|abi::Header { name, value }| Header { name, value })
                .collect();
        }
        if let Some(body) = patch.body {
            declared(Parts::BODY, "body")?;
            event.parts_mut().body = Some(payload(body, "body")?);
        }
        Ok(())
    }
}

fn payload(payload: abi::Payload, name: &str) -> Result<Payload, String> {
    Ok(match payload {
        abi::Payload::Json(text) => Payload::Json(
            json::compact(&text).map_err(|error| format!("returned a {name} that is {error}"))?,
        ),
        abi::Payload::Bytes(bytes) => Payload::Bytes(bytes),
        abi::Payload::Null => Payload::Null,
    })
}
