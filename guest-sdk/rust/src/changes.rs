//! Collects what a transform changes in one event, and turns it into a patch.

use std::ops::Range;

use crate::output::Verdict;
use crate::selection::Target;
use crate::walk::Change;
use crate::{Result, ToJson, wit};

/// The columns set in one image. Its buffers serve a whole batch.
#[derive(Clone, Default)]
pub(crate) struct Edits {
    /// Names and values, end to end.
    text: String,
    spans: Vec<Span>,
}

#[derive(Clone)]
struct Span {
    name: Range<usize>,
    json: Range<usize>,
}

impl Edits {
    pub fn set(&mut self, name: &str, value: &dyn ToJson) {
        let start = self.text.len();
        value.write_json(&mut self.text);
        self.record(self.position(name), name, start);
    }

    /// Changes a column, starting from an earlier edit if there is one, so that changes add up.
    #[inline]
    pub fn change(&mut self, target: &Target, original: &str, change: &mut Change) -> Result<Verdict> {
        let name = &target.column.name;
        let position = self.position(name);
        let earlier = position.map(|index| self.text[self.spans[index].json.clone()].to_owned());
        let current = earlier.as_deref().unwrap_or(original);
        let start = self.text.len();
        let verdict = target.rewrite(current, &mut self.text, change)?;
        if verdict == Verdict::Set && self.text[start..] != *current {
            self.record(position, name, start);
        }
        Ok(verdict)
    }

    #[inline]
    fn position(&self, name: &str) -> Option<usize> {
        self.spans.iter().position(|span| self.text.as_bytes()[span.name.clone()] == *name.as_bytes())
    }

    /// Makes the text from `start` on the value of `name`.
    #[inline]
    fn record(&mut self, position: Option<usize>, name: &str, start: usize) {
        let json = start..self.text.len();
        match position {
            Some(index) => self.spans[index].json = json,
            None => {
                self.text.push_str(name);
                self.spans.push(Span { name: json.end..self.text.len(), json });
            }
        }
    }

    fn forget(&mut self, name: &str) {
        if let Some(index) = self.position(name) {
            self.spans.remove(index);
        }
    }

    /// The object of the columns set, which are then forgotten.
    #[inline]
    fn take(&mut self) -> Option<String> {
        let object = (!self.spans.is_empty()).then(|| {
            // The exact size, unless a name needs escapes: handing it over would shrink a larger one.
            let size: usize = self.spans.iter().map(|span| span.name.len() + span.json.len() + 4).sum();
            let mut object = String::with_capacity(size + 1);
            for span in &self.spans {
                object.push(if object.is_empty() { '{' } else { ',' });
                self.text[span.name.clone()].write_json(&mut object);
                object.push(':');
                object.push_str(&self.text[span.json.clone()]);
            }
            object.push('}');
            object
        });
        self.text.clear();
        self.spans.clear();
        object
    }
}

#[derive(Clone, Default)]
pub(crate) struct Changes {
    pub data: Edits,
    pub old_data: Edits,
    /// All else, which most events do without.
    rest: Option<wit::Patch>,
}

const NO_CHANGE: wit::Patch = wit::Patch {
    data: None,
    old_data: None,
    remove: None,
    key: None,
    topic: None,
    partition: None,
    headers: None,
    body: None,
    extra: None,
};

impl Changes {
    pub fn rest(&mut self) -> &mut wit::Patch {
        self.rest.get_or_insert(NO_CHANGE)
    }

    pub fn remove(&mut self, name: &str) {
        let removed = self.rest().remove.get_or_insert_default();
        if !removed.iter().any(|known| known == name) {
            removed.push(name.to_owned());
        }
    }

    /// The patch, unless nothing changed. Either way this is then ready for another event.
    #[inline]
    pub fn take(&mut self) -> Option<wit::Patch> {
        let rest = self.rest.take();
        for name in rest.iter().flat_map(|patch| &patch.remove).flatten() {
            self.data.forget(name);
            self.old_data.forget(name);
        }
        match (self.data.take(), self.old_data.take(), rest) {
            (None, None, None) => None,
            (data, old_data, None) => Some(wit::Patch { data, old_data, ..NO_CHANGE }),
            (data, old_data, Some(rest)) => Some(wit::Patch { data, old_data, ..rest }),
        }
    }

    pub fn into_patch(mut self) -> wit::Patch {
        self.take().unwrap_or(NO_CHANGE)
    }
}
