//! Collects what a transform changes in one event, and turns it into a patch.

use crate::output::{Verdict, label};
use crate::selection::Target;
use crate::walk::Change;
use crate::{Result, ToJson, wit};

/// The columns set in one image.
#[derive(Clone, Default)]
pub(crate) struct Edits {
    /// The patch as it will be sent, but for its closing brace.
    text: String,
    /// The lengths of each member's label and value. One byte, `{` or `,`, comes before each.
    members: Vec<(usize, usize)>,
}

impl Edits {
    pub fn set(&mut self, name: &str, value: &dyn ToJson) {
        let label = label(name);
        self.forget(&label);
        let start = self.open(&label);
        value.write_json(&mut self.text);
        self.members.push((label.len(), self.text.len() - start));
    }

    /// Changes a column, starting from an earlier edit if there is one, so that changes add up.
    #[inline(always)]
    pub fn change(
        &mut self,
        target: &Target,
        original: &str,
        change: &mut Change,
    ) -> Result<Verdict> {
        let earlier = if self.members.is_empty() {
            None
        } else {
            self.forget(&target.label)
        };
        let before = self.text.len();
        let start = self.open(&target.label);
        let verdict = target.rewrite(
            earlier.as_deref().unwrap_or(original),
            &mut self.text,
            change,
        );
        let is_set = verdict == Ok(Verdict::Set);
        match earlier {
            None if !is_set || self.text.as_bytes()[start..] == *original.as_bytes() => {
                self.text.truncate(before);
                return verdict;
            }
            Some(earlier) if !is_set => self.text.replace_range(start.., &earlier),
            _ => {}
        }
        self.members
            .push((target.label.len(), self.text.len() - start));
        verdict
    }

    /// Starts a member, and gives the place where its value goes.
    #[inline(always)]
    fn open(&mut self, label: &str) -> usize {
        self.text
            .push(if self.members.is_empty() { '{' } else { ',' });
        self.text.push_str(label);
        self.text.len()
    }

    /// Takes a member out, and gives its value.
    fn forget(&mut self, label: &str) -> Option<String> {
        let mut end = 0;
        let index = self.members.iter().position(|&(label_len, value_len)| {
            let start = end + 1;
            end = start + label_len + value_len;
            self.text.as_bytes()[start..start + label_len] == *label.as_bytes()
        })?;
        let start = end - self.members.remove(index).1;
        let value = self.text[start..end].to_owned();
        self.text.replace_range(start - label.len() - 1..end, "");
        if !self.text.is_empty() {
            self.text.replace_range(..1, "{");
        }
        Some(value)
    }

    /// The object of the columns set, which are then forgotten.
    #[inline(always)]
    fn take(&mut self) -> Option<String> {
        if self.members.is_empty() {
            return None;
        }
        self.members.clear();
        self.text.push('}');
        // The next patch is likely the same size, and then neither grows nor shrinks.
        let next = String::with_capacity(self.text.len());
        Some(std::mem::replace(&mut self.text, next))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Changes {
    pub data: Edits,
    pub old_data: Edits,
    /// All else, which most events do without.
    rest: Option<Box<wit::Patch>>,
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
        self.rest.get_or_insert_with(|| Box::new(NO_CHANGE))
    }

    pub fn remove(&mut self, name: &str) {
        let removed = self.rest().remove.get_or_insert_default();
        if !removed.iter().any(|known| known == name) {
            removed.push(name.to_owned());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.data.members.is_empty() && self.old_data.members.is_empty() && self.rest.is_none()
    }

    /// The patch. This is then ready for another event.
    #[inline(always)]
    pub fn take(&mut self) -> wit::Patch {
        let Some(rest) = self.rest.take() else {
            return wit::Patch {
                data: self.data.take(),
                old_data: self.old_data.take(),
                ..NO_CHANGE
            };
        };
        for label in rest.remove.iter().flatten().map(|name| label(name)) {
            self.data.forget(&label);
            self.old_data.forget(&label);
        }
        wit::Patch {
            data: self.data.take(),
            old_data: self.old_data.take(),
            ..*rest
        }
    }
}
