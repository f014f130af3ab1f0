//! Follows paths into a value and rewrites what they reach. All other bytes stay as they are.
//!
//! A document's shape varies from row to row, and a mask must hold all the same. So a name looks
//! into each item of an array, a last `*` takes a lone value as a list of one, and JSON that was
//! stored as a string is opened.

use crate::json::Entries;
use crate::output::Verdict;
use crate::{Done, Error, Glob, Output, Result, Shape, ToJson, Value};

/// One part of a path.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub glob: Glob,
    /// It is a lone star.
    pub any: bool,
    /// It can match an array index.
    indexes: bool,
}

impl Segment {
    pub fn new(glob: &Glob) -> Self {
        let text = glob.to_string();
        let indexes = text
            .bytes()
            .all(|byte| byte == b'*' || byte.is_ascii_digit());
        Self {
            glob: glob.clone(),
            any: text == "*",
            indexes,
        }
    }
}

/// What is left of a path.
type Path<'a> = &'a [Segment];

pub(crate) type Change<'a> = dyn FnMut(Value<'_>, Output<'_>) -> Result<Done> + 'a;

/// Applies `change` at each place that `paths` reach in a column's value. `out` gains the new
/// value if the verdict is `Set`, and is otherwise as it was.
pub(crate) fn column(
    value: Value,
    paths: &[Vec<Segment>],
    out: &mut String,
    change: &mut Change,
) -> Result<Verdict> {
    let paths: Vec<Path> = paths.iter().map(Vec::as_slice).collect();
    let mut walk = Walk { out, change };
    match value.shape() {
        Shape::String => walk.string(value, &value.text()?, |walk, inner| {
            walk.document(inner, &paths)
        }),
        _ => walk.document(value, &paths),
    }
}

struct Walk<'a, 'b> {
    out: &'a mut String,
    change: &'a mut Change<'b>,
}

impl Walk<'_, '_> {
    fn document(&mut self, value: Value, paths: &[Path]) -> Result<Verdict> {
        match value.shape() {
            Shape::Null => Ok(Verdict::Kept),
            Shape::Object | Shape::Array => value
                .check_depth(0)
                .and_then(|()| self.container(value, paths, 0)),
            Shape::Number | Shape::Boolean if !takes_lone_value(paths) => Ok(Verdict::Kept),
            _ => Err(Error::new(
                "a path leads into a value that is not a JSON object or array",
            )),
        }
    }

    fn value(&mut self, value: Value, paths: &[Path], depth: usize) -> Result<Verdict> {
        if paths.is_empty() {
            return Ok(Verdict::Kept);
        }
        let reached = paths.iter().any(|path| path.is_empty());
        match value.shape() {
            _ if reached => {}
            Shape::Null => return Ok(Verdict::Kept),
            Shape::Object | Shape::Array => return self.container(value, paths, depth),
            Shape::String => {
                let text = value.text()?;
                if text.trim_ascii_start().starts_with(['{', '[']) {
                    return self.string(value, &text, |walk, inner| {
                        inner
                            .check_depth(depth)
                            .and_then(|()| walk.container(inner, paths, depth))
                    });
                }
            }
            Shape::Number | Shape::Boolean => {}
        }
        if reached || takes_lone_value(paths) {
            Ok((self.change)(value, Output(self.out))?.0)
        } else {
            Ok(Verdict::Kept)
        }
    }

    /// Rewrites the JSON that a string holds, and quotes the result again.
    fn string(
        &mut self,
        value: Value,
        text: &str,
        rewrite: impl FnOnce(&mut Self, Value) -> Result<Verdict>,
    ) -> Result<Verdict> {
        let inner = Value::parse(text).ok().filter(|_| value.kind != "bytes");
        let inner = inner.ok_or("a path leads into a value that cannot be decoded as JSON")?;
        let start = self.out.len();
        let verdict = rewrite(self, inner)?;
        if verdict == Verdict::Set {
            self.out.split_off(start).write_json(self.out);
        }
        Ok(verdict)
    }

    fn container(&mut self, value: Value, paths: &[Path], depth: usize) -> Result<Verdict> {
        let is_array = value.shape() == Shape::Array;
        let start = self.out.len();
        self.out.push(if is_array { '[' } else { '{' });
        let (mut changed, mut first_gap, mut written) = (false, None, false);
        let mut below = Vec::with_capacity(paths.len());
        let mut entries = Entries::new(value.json);
        let mut digits = itoa::Buffer::new();
        for (index, entry) in entries.by_ref().enumerate() {
            let name = if is_array {
                digits.format(index).into()
            } else {
                entry.name.text()?
            };
            below.clear();
            below.extend(paths.iter().filter_map(|&path| {
                let (segment, rest) = path.split_first()?;
                if is_array && !segment.indexes {
                    Some(path)
                } else {
                    segment.glob.matches(&name).then_some(rest)
                }
            }));

            // Whichever entry ends up first must not start with a comma.
            let first_gap = *first_gap.get_or_insert(entry.gap);
            let entry_start = self.out.len();
            self.out
                .push_str(if written { entry.gap } else { first_gap });
            self.out.push_str(entry.label);
            let verdict = self.value(value.child(entry.json), &below, depth + 1)?;
            match verdict {
                Verdict::Kept => self.out.push_str(entry.json),
                Verdict::Removed => self.out.truncate(entry_start),
                Verdict::Set => {}
            }
            changed |= verdict != Verdict::Kept;
            written |= verdict != Verdict::Removed;
        }
        if !changed {
            self.out.truncate(start);
            return Ok(Verdict::Kept);
        }
        self.out.push_str(entries.rest());
        Ok(Verdict::Set)
    }
}

fn takes_lone_value(paths: &[Path]) -> bool {
    paths.iter().any(|path| matches!(path, [last] if last.any))
}
