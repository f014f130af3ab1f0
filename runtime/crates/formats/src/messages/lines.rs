//! A message as one line of JSON, as standard output, samples and test cases show it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use weir_model::json;

use crate::write::EncodedPayload;

/// What a line shows of a message, besides its headers.
pub(super) struct Line<'a> {
    pub topic: &'a str,
    pub partition: Option<u32>,
    pub key: &'a EncodedPayload,
    pub value: &'a EncodedPayload,
    /// The text that the key and the value stand in, if they are JSON.
    pub text: &'a str,
}

impl<'a> Line<'a> {
    /// Appends the line, with its line feed.
    pub fn write(
        &self,
        out: &mut String,
        headers: impl Iterator<Item = (&'a str, Option<&'a [u8]>)>,
    ) {
        out.push_str("{\"topic\":");
        json::write_string(out, self.topic);
        if let Some(partition) = self.partition {
            out.push_str(",\"partition\":");
            out.push_str(itoa::Buffer::new().format(partition));
        }
        out.push_str(",\"key\":");
        self.write_payload(out, self.key);
        out.push_str(",\"headers\":{");
        for (index, (name, value)) in headers.enumerate() {
            if index > 0 {
                out.push(',');
            }
            json::write_string(out, name);
            out.push(':');
            write_bytes(out, value);
        }
        out.push_str("},\"value\":");
        self.write_payload(out, self.value);
        out.push_str("}\n");
    }

    fn write_payload(&self, out: &mut String, payload: &EncodedPayload) {
        match payload {
            EncodedPayload::Json(range) => out.push_str(&self.text[range.clone()]),
            EncodedPayload::Bytes(bytes) => write_bytes(out, Some(bytes)),
            EncodedPayload::Null => write_bytes(out, None),
        }
    }
}

/// Appends bytes as JSON: a string if they are UTF-8, and otherwise `{"base64": ...}`.
pub fn write_bytes(out: &mut String, bytes: Option<&[u8]>) {
    let Some(bytes) = bytes else {
        out.push_str("null");
        return;
    };
    if let Ok(text) = str::from_utf8(bytes) {
        json::write_string(out, text);
    } else {
        out.push_str("{\"base64\":\"");
        STANDARD.encode_string(bytes, out);
        out.push_str("\"}");
    }
}
