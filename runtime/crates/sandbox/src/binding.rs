//! Checks a guest's plan against its grant and the table, and works out the table that it leaves.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use wasmtime::component::ResourceAny;
use weir_model::{Column, Error, Field, MAX_COLUMNS, Result, Shape, topic};

use crate::abi::{self, Parts, Plan};
use crate::output::printable;
use crate::{Allow, Grant};

pub(crate) const USE_HASH: &str =
    "to hide a key column and keep its rows apart, use the `hash` transform on all events";
const MAX_NAME_BYTES: usize = 1024;

#[derive(Clone, Debug)]
pub struct ColumnWrite {
    pub field: Arc<Field>,
    /// False if the column was there before.
    pub adds: bool,
    pub hides: bool,
    pub paths: Vec<String>,
}

/// What a step does to one table.
#[derive(Clone, Debug, Default)]
pub struct Effect {
    /// The columns whose values the guest is given.
    pub reads: Vec<Arc<Field>>,
    /// `None` if it may write any granted or new column.
    pub writes: Option<Vec<ColumnWrite>>,
    pub removes: Vec<Arc<Field>>,
    /// From and to. The slots differ only where the step runs for some events.
    pub renames: Vec<(Arc<Field>, Arc<Field>)>,
    /// The parts that the guest sets event by event, from what it reads.
    pub sets: Vec<Allow>,
    /// Whether it is given the key, and so the key's columns.
    pub reads_key: bool,
    /// Whether the key is made from other columns after this step.
    pub rekeys: bool,
    pub topic: Option<String>,
    pub discards: bool,
    pub append_only: bool,
    /// Names in the settings that match no column here.
    pub unmatched: Vec<String>,
}

impl Effect {
    /// The columns that it removes unseen. One that it reads first may only have moved, as with `hoist`.
    pub fn drops(&self) -> impl Iterator<Item = &Arc<Field>> {
        self.removes
            .iter()
            .filter(|field| self.reads.iter().all(|read| read.slot != field.slot))
    }
}

/// A step bound to one table.
pub struct BoundStep {
    pub effect: Effect,
    /// The table as the step leaves it. It grows when the step adds a column that it did not declare.
    pub output: Shape,
    pub(crate) input: Shape,
    pub(crate) plan: Plan,
    /// Whether the step runs for some events only.
    pub(crate) conditional: bool,
    /// The slot for each name that the guest may set.
    pub(crate) writable: HashMap<String, usize>,
    /// The guest's resource, and the instance that it lives in.
    pub(crate) handle: Option<(u64, ResourceAny)>,
    pub(crate) undeclared: usize,
}

/// The table as a guest with this grant is shown it.
pub(crate) fn view(shape: &Shape, grant: &Grant) -> abi::Table {
    let granted = |field: &&Arc<Field>| grant.covers(&shape.table.name, field.name());
    let column = |Column {
                      name,
                      kind,
                      nullable,
                      ..
                  }| abi::Column {
        name,
        kind,
        nullable,
    };
    abi::Table {
        name: shape.table.name.clone(),
        columns: shape
            .fields
            .iter()
            .filter(granted)
            .map(|field| column(field.column.clone()))
            .collect(),
        key: shape
            .key
            .iter()
            .filter(granted)
            .map(|field| field.name().to_owned())
            .collect(),
        complete: shape.complete,
        topic: (!shape.topic_varies && grant.allows(Allow::Topic)).then(|| shape.topic.to_string()),
        extra: None,
    }
}

impl BoundStep {
    pub(crate) fn new(input: &Shape, grant: &Grant, plan: Plan, conditional: bool) -> Result<Self> {
        check_allowed(&plan, grant)?;
        let granted = input
            .fields
            .iter()
            .filter(|field| grant.covers(&input.table.name, field.name()));
        let mut binder = Binder {
            plan: &plan,
            conditional,
            usable: granted
                .map(|field| (field.name().to_owned(), field.clone()))
                .collect(),
            output: input.clone(),
            effect: Effect::default(),
        };
        binder.reads()?;
        let writable = binder.writes()?;
        binder.key()?;
        binder.topic()?;
        binder.removes()?;
        binder.renames()?;
        let Binder {
            output, mut effect, ..
        } = binder;
        if output.width > MAX_COLUMNS {
            return Err(Error::usage(format!(
                "it leaves more than {MAX_COLUMNS} columns"
            )));
        }
        effect.sets = parts(plan.writes_parts).collect();
        effect.reads_key = plan.per_event && plan.reads_parts.contains(Parts::KEY);
        (effect.discards, effect.append_only) = (plan.discards, plan.append_only);
        effect.unmatched = plan.unmatched.iter().map(|name| printable(name)).collect();
        Ok(Self {
            effect,
            output,
            input: input.clone(),
            plan,
            conditional,
            writable,
            handle: None,
            undeclared: 0,
        })
    }

    /// How many columns the step has added so far without declaring them.
    pub fn undeclared_columns(&self) -> usize {
        self.undeclared
    }

    /// The slot for a column that a step without declared writes makes up, if its name is free.
    pub(crate) fn add_undeclared(&mut self, name: &str) -> Result<usize, String> {
        if self.input.field(name).or(self.output.field(name)).is_some() {
            return Err(format!("wrote column {name}, which is outside its grant"));
        }
        if self.output.width >= MAX_COLUMNS || name.len() > MAX_NAME_BYTES {
            return Err(format!(
                "made more than {MAX_COLUMNS} columns, or a name of more than {MAX_NAME_BYTES} bytes"
            ));
        }
        let field = self.output.allot(Column::untyped(name));
        // Sorted by name, so that a record does not depend on which events came before it.
        let first = self.output.fields.len() - self.undeclared;
        let place =
            first + self.output.fields[first..].partition_point(|other| other.name() < name);
        self.output.fields.insert(place, field.clone());
        self.undeclared += 1;
        self.writable.insert(name.to_owned(), field.slot);
        Ok(field.slot)
    }
}

fn parts(parts: Parts) -> impl Iterator<Item = Allow> {
    let all = [
        (Parts::KEY, Allow::Key),
        (Parts::TOPIC, Allow::Topic),
        (Parts::PARTITION, Allow::Partition),
        (Parts::HEADERS, Allow::Headers),
        (Parts::METADATA, Allow::Metadata),
        (Parts::BODY, Allow::Body),
    ];
    all.into_iter()
        .filter(move |&(part, _)| parts.contains(part))
        .map(|(_, allow)| allow)
}

fn check_allowed(plan: &Plan, grant: &Grant) -> Result<()> {
    let others = [
        (plan.key.is_some() || plan.table_in_key, Allow::Key),
        (plan.topic.is_some(), Allow::Topic),
        (plan.discards, Allow::Discard),
        (plan.splits, Allow::Split),
    ];
    let others = others
        .into_iter()
        .filter_map(|(needed, allow)| needed.then_some(allow));
    match parts(plan.reads_parts | plan.writes_parts)
        .chain(others)
        .find(|&needed| !grant.allows(needed))
    {
        Some(needed) => Err(Error::usage(format!(
            "it needs `{}`, which its grant does not allow",
            needed.as_str()
        ))
        .remedy(format!(
            "if you trust it with that, add \"{}\" to the step's `allow`",
            needed.as_str()
        ))),
        None => Ok(()),
    }
}

struct Binder<'a> {
    plan: &'a Plan,
    conditional: bool,
    /// The granted columns and those that the step adds.
    usable: HashMap<String, Arc<Field>>,
    output: Shape,
    effect: Effect,
}

impl Binder<'_> {
    fn usable(&self, name: &str, verb: &str) -> Result<Arc<Field>> {
        self.usable
            .get(name)
            .cloned()
            .ok_or_else(|| match self.output.field(name) {
                Some(_) => Error::usage(format!(
                    "it {verb} column {name}, which is outside its grant"
                ))
                .remedy("if you trust it with that column, add it to the step's `grant`"),
                None => Error::usage(format!(
                    "its plan {verb} column {}, which the table does not have",
                    printable(name)
                )),
            })
    }

    fn usable_in_order(&self) -> impl Iterator<Item = &Arc<Field>> {
        self.output
            .fields
            .iter()
            .filter(|field| self.usable.contains_key(field.name()))
    }

    /// Puts `new` where the field with its slot stands.
    fn replace(&mut self, new: &Arc<Field>) {
        let fields = self.output.fields.iter_mut().chain(&mut self.output.key);
        fields
            .filter(|field| field.slot == new.slot)
            .for_each(|field| *field = new.clone());
    }

    fn refuse_for_key(&self, field: &Field, refused: bool, what: &str) -> Result<()> {
        if refused && self.output.is_key(field.slot) {
            return Err(Error::usage(format!(
                "it {}",
                what.replace("{}", &format!("key column {}", field.name()))
            ))
            .remedy(USE_HASH));
        }
        Ok(())
    }

    fn reads(&mut self) -> Result<()> {
        let mut wanted = HashSet::new();
        for name in self.plan.reads.iter().flatten() {
            wanted.insert(self.usable(name, "reads")?.slot);
        }
        let is_read = |field: &&Arc<Field>| {
            self.plan.per_event && (self.plan.reads.is_none() || wanted.contains(&field.slot))
        };
        self.effect.reads = self.usable_in_order().filter(is_read).cloned().collect();
        Ok(())
    }

    fn writes(&mut self) -> Result<HashMap<String, usize>> {
        let Some(declared) = self
            .plan
            .writes
            .as_deref()
            .or((!self.plan.per_event).then_some(&[]))
        else {
            self.output.complete = false;
            return Ok(self
                .usable
                .iter()
                .map(|(name, field)| (name.clone(), field.slot))
                .collect());
        };
        if !self.plan.per_event && !declared.is_empty() {
            return Err(Error::usage(
                "its plan writes columns but asks for no events",
            ));
        }
        let mut writes = Vec::new();
        for write in declared.iter().take(MAX_COLUMNS + 1) {
            let abi::Column {
                name,
                kind,
                nullable,
            } = write.column.clone();
            let mut column = Column {
                kind,
                nullable,
                ..Column::untyped(name)
            };
            let adds = self.output.field(&column.name).is_none();
            let field = if adds {
                let field = self.output.allot(column);
                self.output.fields.push(field.clone());
                field
            } else {
                let old = self.usable(&column.name, "writes")?;
                self.refuse_for_key(
                    &old,
                    !write.keeps_distinct,
                    "changes {} in a way that could merge different rows",
                )?;
                self.refuse_for_key(&old, self.conditional, "changes {} for some events only")?;
                if self.conditional && column.kind != old.column.kind {
                    column.kind = "any".into();
                }
                if column.kind == old.column.kind {
                    column.native = old.column.native.rewritten();
                }
                column.nullable |= self.conditional && old.column.nullable;
                let field = Field::new(column, old.slot);
                self.replace(&field);
                field
            };
            self.usable.insert(field.name().to_owned(), field.clone());
            writes.push(ColumnWrite {
                field,
                adds,
                hides: write.hides,
                paths: write.paths.iter().map(|path| printable(path)).collect(),
            });
        }
        let writable = writes
            .iter()
            .map(|write| (write.field.name().to_owned(), write.field.slot))
            .collect();
        self.effect.writes = Some(writes);
        Ok(writable)
    }

    fn key(&mut self) -> Result<()> {
        let adds_table = self.plan.table_in_key && !self.output.table_in_key;
        if self.conditional && (self.plan.key.is_some() || adds_table) {
            return Err(Error::usage(
                "it changes the key for some events only, so a row's messages would part",
            )
            .remedy("let the step's `when` test only the table"));
        }
        self.output.table_in_key |= adds_table;
        if let Some(names) = &self.plan.key {
            if names.is_empty() {
                return Err(Error::usage(
                    "it makes the key from no column, which would merge all rows",
                ));
            }
            self.output.key = names
                .iter()
                .map(|name| self.usable(name, "makes the key from"))
                .collect::<Result<_>>()?;
            self.effect.rekeys = true;
        }
        Ok(())
    }

    fn topic(&mut self) -> Result<()> {
        self.output.topic_varies |= self.plan.writes_parts.contains(Parts::TOPIC);
        let Some(name) = &self.plan.topic else {
            return Ok(());
        };
        if let Some(fault) = topic::fault(name) {
            return Err(
                Error::usage(format!("its topic `{}` {fault}", printable(name)))
                    .remedy("give it a name that Kafka allows"),
            );
        }
        self.output.topic_varies = self.conditional;
        if !self.conditional {
            self.output.topic = name.as_str().into();
        }
        self.effect.topic = Some(name.clone());
        Ok(())
    }

    fn removes(&mut self) -> Result<()> {
        let slots = |names: &[String], verb| -> Result<HashSet<usize>> {
            names
                .iter()
                .map(|name| Ok(self.usable(name, verb)?.slot))
                .collect()
        };
        let removed = slots(&self.plan.removes, "removes")?;
        let kept = self
            .plan
            .keeps
            .as_deref()
            .map(|names| slots(names, "keeps"))
            .transpose()?;
        let goes = |field: &&Arc<Field>| {
            removed.contains(&field.slot)
                || kept
                    .as_ref()
                    .is_some_and(|kept| !kept.contains(&field.slot))
        };
        let gone: Vec<_> = self.usable_in_order().filter(goes).cloned().collect();
        for field in &gone {
            self.refuse_for_key(field, true, "removes {}")?;
            self.usable.remove(field.name());
        }
        if !self.conditional {
            let gone: HashSet<_> = gone.iter().map(|field| field.slot).collect();
            self.output
                .fields
                .retain(|field| !gone.contains(&field.slot));
        }
        self.effect.removes = gone;
        Ok(())
    }

    /// All at once, so that two columns can swap names.
    fn renames(&mut self) -> Result<()> {
        for (from, to) in self.plan.renames.iter().filter(|(from, to)| from != to) {
            let old = self.usable(from, "renames")?;
            self.usable.remove(from);
            self.refuse_for_key(&old, self.conditional, "renames {} for some events only")?;
            let column = Column {
                name: to.clone(),
                ..old.column.clone()
            };
            let new = if self.conditional {
                self.output.allot(column)
            } else {
                Field::new(column, old.slot)
            };
            match self.conditional {
                true => self.output.fields.push(new.clone()),
                false => self.replace(&new),
            }
            self.effect.renames.push((old, new));
        }
        let mut names = HashSet::new();
        match self
            .output
            .fields
            .iter()
            .find(|field| !names.insert(field.name()))
        {
            Some(twice) => Err(Error::usage(format!(
                "it leaves two columns named {}",
                printable(twice.name())
            ))
            .remedy("choose a name that is free, or drop the other column first")),
            None => Ok(()),
        }
    }
}
