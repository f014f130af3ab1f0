//! Checks a guest's plan against its grant and the table, and works out the table that it leaves.
//!
//! The errors here complete a sentence about the step, in which "it" is the guest.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use weir_model::{Column, Error, Field, Kind, MAX_COLUMNS, Result, Shape, topic};

use crate::abi::{self, Parts, Plan};
use crate::effect::{Applies, ColumnWrite, Effect, Rename};
use crate::grant::{Allow, Grant};
use crate::printable::printable;

pub const USE_HASH: &str =
    "to hide a key column and keep its rows apart, use the `hash` transform on all events";

/// Each part of a message, with the permission that reading or writing it needs.
const PART_PERMISSIONS: [(Parts, Allow); 6] = [
    (Parts::KEY, Allow::Key),
    (Parts::TOPIC, Allow::Topic),
    (Parts::PARTITION, Allow::Partition),
    (Parts::HEADERS, Allow::Headers),
    (Parts::METADATA, Allow::Metadata),
    (Parts::BODY, Allow::Body),
];

/// What follows from a plan that has passed its checks.
pub struct CheckedPlan {
    pub effect: Effect,
    /// The table as the step leaves it.
    pub output: Shape,
    /// The cell for each name that the guest may set.
    pub writable: HashMap<String, usize>,
}

pub fn check_plan(
    plan: &Plan,
    input: &Shape,
    grant: &Grant,
    applies: Applies,
) -> Result<CheckedPlan> {
    check_permissions(plan, grant)?;
    let mut usable = HashMap::new();
    for field in &input.fields {
        if grant.covers(&input.table.name, field.name()) {
            usable.insert(field.name().to_owned(), field.clone());
        }
    }
    let mut binder = Binder {
        plan,
        is_conditional: applies == Applies::ToSomeEvents,
        usable,
        writable: HashMap::new(),
        output: input.clone(),
        effect: Effect {
            sets: permissions_for(plan.writes_parts),
            reads_key: plan.per_event && plan.reads_parts.contains(Parts::KEY),
            discards: plan.discards,
            append_only: plan.append_only,
            unmatched: plan.unmatched.iter().map(|name| printable(name)).collect(),
            ..Effect::default()
        },
    };
    // Each stage sees the table as the stages before it have left it.
    binder.bind_reads()?;
    binder.bind_writes()?;
    binder.bind_key()?;
    binder.bind_topic()?;
    binder.bind_removes()?;
    binder.bind_renames()?;
    check_columns(&binder.output)?;
    Ok(CheckedPlan {
        effect: binder.effect,
        output: binder.output,
        writable: binder.writable,
    })
}

fn permissions_for(parts: Parts) -> Vec<Allow> {
    let mut permissions = Vec::new();
    for (part, permission) in PART_PERMISSIONS {
        if parts.contains(part) {
            permissions.push(permission);
        }
    }
    permissions
}

fn check_permissions(plan: &Plan, grant: &Grant) -> Result<()> {
    let mut needed = permissions_for(plan.reads_parts | plan.writes_parts);
    if plan.key.is_some() || plan.table_in_key {
        needed.push(Allow::Key);
    }
    if plan.topic.is_some() {
        needed.push(Allow::Topic);
    }
    if plan.discards {
        needed.push(Allow::Discard);
    }
    if plan.splits {
        needed.push(Allow::Split);
    }
    for permission in needed {
        if !grant.allows(permission) {
            let name = permission.as_str();
            let cause = format!("it needs `{name}`, which its grant does not allow");
            let remedy = format!("if you trust it with that, add \"{name}\" to the step's `allow`");
            return Err(Error::usage(cause).remedy(remedy));
        }
    }
    Ok(())
}

fn check_columns(output: &Shape) -> Result<()> {
    let mut names = HashSet::new();
    for field in &output.fields {
        if !names.insert(field.name()) {
            let cause = format!("it leaves two columns named {}", printable(field.name()));
            return Err(Error::usage(cause)
                .remedy("choose a name that is free, or drop the other column first"));
        }
    }
    if output.width > MAX_COLUMNS {
        return Err(Error::usage(format!(
            "it leaves more than {MAX_COLUMNS} columns"
        )));
    }
    Ok(())
}

struct Binder<'a> {
    plan: &'a Plan,
    /// Whether the step is applied to some events only.
    is_conditional: bool,
    /// The columns that the plan may name: the granted ones, and those that the step adds.
    usable: HashMap<String, Arc<Field>>,
    writable: HashMap<String, usize>,
    output: Shape,
    effect: Effect,
}

impl Binder<'_> {
    fn bind_reads(&mut self) -> Result<()> {
        let named = match &self.plan.reads {
            Some(names) => Some(self.usable_cells(names, "reads")?),
            None => None,
        };
        if !self.plan.per_event {
            return Ok(());
        }
        self.effect.reads = self.usable_in_order();
        if let Some(cells) = named {
            self.effect
                .reads
                .retain(|field| cells.contains(&field.cell));
        }
        Ok(())
    }

    fn bind_writes(&mut self) -> Result<()> {
        if self.plan.writes.is_none() && self.plan.per_event {
            // The guest may write any column that it can see, and make up others.
            self.output.complete = false;
            for (name, field) in &self.usable {
                self.writable.insert(name.clone(), field.cell);
            }
            return Ok(());
        }
        let declared = self.plan.writes.as_deref().unwrap_or_default();
        if !self.plan.per_event && !declared.is_empty() {
            return Err(Error::usage(
                "its plan writes columns but asks for no events",
            ));
        }
        let mut writes = Vec::new();
        // This bounds the work, and one column over the limit is enough to be refused later.
        for write in declared.iter().take(MAX_COLUMNS + 1) {
            let column = declared_column(&write.column);
            let adds = self.output.field(&column.name).is_none();
            let field = if adds {
                self.add_column(column)
            } else {
                self.overwrite_column(column, write)?
            };
            self.usable.insert(field.name().to_owned(), field.clone());
            self.writable.insert(field.name().to_owned(), field.cell);
            writes.push(ColumnWrite {
                field,
                adds,
                hides: write.hides,
                paths: write.paths.iter().map(|path| printable(path)).collect(),
            });
        }
        self.effect.writes = Some(writes);
        Ok(())
    }

    fn overwrite_column(&mut self, mut column: Column, write: &abi::Write) -> Result<Arc<Field>> {
        let old = self.usable_field(&column.name, "writes")?;
        if self.output.is_key(old.cell) {
            let name = old.name();
            if !write.keeps_distinct {
                return Err(key_refusal(format!(
                    "it changes key column {name} in a way that could merge different rows"
                )));
            }
            if self.is_conditional {
                return Err(key_refusal(format!(
                    "it changes key column {name} for some events only"
                )));
            }
        }
        if self.is_conditional {
            // The column will hold old values as well as new ones.
            column.nullable |= old.column.nullable;
            if column.kind != old.column.kind {
                column.kind = Kind::Any;
            }
        }
        if column.kind == old.column.kind {
            column.native = old.column.native.rewritten();
        }
        Ok(self.replace_column(column, old.cell))
    }

    fn bind_key(&mut self) -> Result<()> {
        let adds_table = self.plan.table_in_key && !self.output.table_in_key;
        if self.is_conditional && (self.plan.key.is_some() || adds_table) {
            let cause = "it changes the key for some events only, so a row's messages would part";
            return Err(Error::usage(cause).remedy("let the step's `when` test only the table"));
        }
        self.output.table_in_key |= adds_table;
        let Some(names) = &self.plan.key else {
            return Ok(());
        };
        if names.is_empty() {
            return Err(Error::usage(
                "it makes the key from no column, which would merge all rows",
            ));
        }
        let mut key = Vec::new();
        for name in names {
            key.push(self.usable_field(name, "makes the key from")?);
        }
        self.output.key = key;
        self.effect.rekeys = true;
        Ok(())
    }

    fn bind_topic(&mut self) -> Result<()> {
        self.output.topic_varies |= self.plan.writes_parts.contains(Parts::TOPIC);
        let Some(name) = &self.plan.topic else {
            return Ok(());
        };
        if let Some(fault) = topic::fault(name) {
            let cause = format!("its topic `{}` {fault}", printable(name));
            return Err(Error::usage(cause).remedy("give it a name that Kafka allows"));
        }
        self.output.topic_varies = self.is_conditional;
        if !self.is_conditional {
            self.output.topic = name.as_str().into();
        }
        self.effect.topic = Some(name.clone());
        Ok(())
    }

    fn bind_removes(&mut self) -> Result<()> {
        let named = self.usable_cells(&self.plan.removes, "removes")?;
        let kept = match &self.plan.keeps {
            Some(names) => Some(self.usable_cells(names, "keeps")?),
            None => None,
        };
        let mut removed = HashSet::new();
        for field in self.usable_in_order() {
            let is_kept = kept.as_ref().is_none_or(|kept| kept.contains(&field.cell));
            if is_kept && !named.contains(&field.cell) {
                continue;
            }
            if self.output.is_key(field.cell) {
                return Err(key_refusal(format!(
                    "it removes key column {}",
                    field.name()
                )));
            }
            self.usable.remove(field.name());
            removed.insert(field.cell);
            self.effect.removes.push(field);
        }
        if !self.is_conditional {
            self.output
                .fields
                .retain(|field| !removed.contains(&field.cell));
        }
        Ok(())
    }

    /// Renames all columns at once, so that two can swap names.
    fn bind_renames(&mut self) -> Result<()> {
        for (old_name, new_name) in &self.plan.renames {
            if old_name == new_name {
                continue;
            }
            let from = self.usable_field(old_name, "renames")?;
            self.usable.remove(old_name);
            if self.is_conditional && self.output.is_key(from.cell) {
                return Err(key_refusal(format!(
                    "it renames key column {old_name} for some events only"
                )));
            }
            let column = Column {
                name: new_name.clone(),
                ..from.column.clone()
            };
            let to = if self.is_conditional {
                // Other events keep the old name, so the new one needs a cell of its own.
                self.add_column(column)
            } else {
                self.replace_column(column, from.cell)
            };
            self.effect.renames.push(Rename { from, to });
        }
        Ok(())
    }

    /// Returns a column that the plan names. For the error, `verb` is what the plan does to it.
    fn usable_field(&self, name: &str, verb: &str) -> Result<Arc<Field>> {
        if let Some(field) = self.usable.get(name) {
            return Ok(field.clone());
        }
        if self.output.field(name).is_some() {
            let cause = format!("it {verb} column {name}, which is outside its grant");
            return Err(Error::usage(cause)
                .remedy("if you trust it with that column, add it to the step's `grant`"));
        }
        let name = printable(name);
        Err(Error::usage(format!(
            "its plan {verb} column {name}, which the table does not have"
        )))
    }

    fn usable_cells(&self, names: &[String], verb: &str) -> Result<HashSet<usize>> {
        let mut cells = HashSet::new();
        for name in names {
            cells.insert(self.usable_field(name, verb)?.cell);
        }
        Ok(cells)
    }

    /// Returns the usable columns in the table's order.
    fn usable_in_order(&self) -> Vec<Arc<Field>> {
        let mut fields = self.output.fields.clone();
        fields.retain(|field| self.usable.contains_key(field.name()));
        fields
    }

    fn add_column(&mut self, column: Column) -> Arc<Field> {
        let field = self.output.allot(column);
        self.output.fields.push(field.clone());
        field
    }

    /// Puts a column in the place of the one that has this cell, in the key too.
    fn replace_column(&mut self, column: Column, cell: usize) -> Arc<Field> {
        let new = Field::new(column, cell);
        for field in self.output.fields.iter_mut().chain(&mut self.output.key) {
            if field.cell == cell {
                *field = new.clone();
            }
        }
        new
    }
}

/// A guest may declare any text as a kind, and later steps are shown that very text.
fn declared_column(declared: &abi::Column) -> Column {
    Column {
        kind: Kind::named(&declared.kind),
        nullable: declared.nullable,
        ..Column::untyped(&declared.name)
    }
}

fn key_refusal(cause: String) -> Error {
    Error::usage(cause).remedy(USE_HASH)
}
