//! Weir's own envelope, as JSON.

use std::sync::Arc;

use weir_model::{Event, Field, Rows, json, time, write_object};

/// Writes the values of one table's messages.
#[derive(Debug)]
pub struct Envelope {
    /// All that stands between the operation and the timestamp.
    middle: String,
    /// Events of one transaction or snapshot share a time, so the last one's text is kept.
    last_time: Option<i64>,
    last_time_text: String,
}

impl Envelope {
    pub fn new(table: &str) -> Self {
        Self {
            middle: format!("\",\"table\":{},\"timestamp\":\"", json::quoted(table)),
            last_time: None,
            last_time_text: String::new(),
        }
    }

    pub fn write(&mut self, out: &mut String, fields: &[Arc<Field>], rows: &Rows, event: &Event) {
        if self.last_time != Some(event.timestamp) {
            self.last_time = Some(event.timestamp);
            self.last_time_text.clear();
            time::write(&mut self.last_time_text, event.timestamp);
        }
        out.push_str("{\"operation\":\"");
        out.push_str(event.operation.as_str());
        out.push_str(&self.middle);
        out.push_str(&self.last_time_text);
        out.push_str("\",\"data\":");
        if let Some(row) = event.data {
            write_object(out, fields, rows, row);
        } else {
            out.push_str("{}");
        }
        if let Some(row) = event.old {
            out.push_str(",\"oldData\":");
            write_object(out, fields, rows, row);
        }
        out.push('}');
    }
}
