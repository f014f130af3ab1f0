//! All that can be found out before the first event. `run` and `check` ask the same questions.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use weir_capture::Start;
use weir_model::{Batch, Error, Findings, Shape, Table, suggestion, write_object};
use weir_names::ColumnName;
use weir_publish::StdoutTarget;

use crate::chain::{Blueprint, Chain, Output};
use crate::checkpoint::Checkpoint;
use crate::guard::Watch;
use crate::pipeline::blocking;
use crate::{Pipeline, RunOptions, explain};

/// What `check` has found.
#[derive(Default)]
pub struct Report {
    pub findings: Findings,
    /// What the chain does to each table.
    pub tables: Vec<String>,
    /// Rows before and after the chain, if they were asked for.
    pub samples: Vec<String>,
    /// A `[source.columns]` section that admits what enters today.
    pub column_list: String,
}

/// A pipeline that has been looked over.
pub(crate) struct Survey {
    pub findings: Findings,
    pub target: Option<String>,
    /// Bound to today's tables.
    pub chain: Chain,
    pub tables: Vec<Arc<Table>>,
    pub watch: Watch,
    /// Those that are sure to be needed.
    pub topics: Vec<Arc<str>>,
}

impl Pipeline {
    /// Changes nothing, on the servers or on disk.
    pub async fn check(
        self: &Arc<Self>,
        options: &RunOptions,
        sample: usize,
    ) -> weir_model::Result<Report> {
        let store = self
            .keeps_checkpoint()
            .then(|| self.config.store(false, self.membership.clone()))
            .transpose()?;
        let loaded = blocking(move || store.map_or(Ok(None), |store| store.load())).await;
        let mut survey = self
            .survey(loaded.as_ref().ok().and_then(Option::as_ref), options)
            .await?;
        survey.findings.note(loaded);
        let wanted =
            sample > 0 && (!survey.tables.is_empty() || survey.findings.problems.is_empty());
        let batches = if wanted {
            survey.findings.note(self.source.sample(sample).await)
        } else {
            None
        };
        let blueprint = survey.chain.blueprint.clone();
        blocking(move || {
            let Survey {
                mut findings,
                mut chain,
                mut tables,
                ..
            } = survey;
            let batches = batches.unwrap_or_default();
            if tables.is_empty() {
                tables.extend(
                    batches
                        .iter()
                        .flat_map(|batch| &batch.changes)
                        .map(|changes| changes.table.clone()),
                );
            }
            let column_list = explain::column_list(&tables);
            let tables = tables
                .iter()
                .filter_map(|table| Some(explain::table(&blueprint, chain.bind(table).ok()?)))
                .collect();
            let samples = batches
                .into_iter()
                .flat_map(|batch| show_sample(&mut chain, batch, &mut findings))
                .collect();
            Ok(Report {
                findings,
                tables,
                samples,
                column_list,
            })
        })
        .await
    }

    pub(crate) fn start(&self, options: &RunOptions) -> Start {
        Start {
            trial: self.config.trial,
            until_caught_up: options.until_caught_up,
            resnapshot: options.resnapshot_globs(),
            has_fenced: self.config.target.positions.is_some(),
            transaction: self.is_exactly_once().then(|| self.membership.clone()),
        }
    }

    pub(crate) async fn survey(
        self: &Arc<Self>,
        checkpoint: Option<&Checkpoint>,
        options: &RunOptions,
    ) -> weir_model::Result<Survey> {
        let (mut findings, start) = (Findings::default(), self.start(options));
        let progress = checkpoint
            .map(|checkpoint| checkpoint.source.clone())
            .unwrap_or_default();
        let (tables, target) = tokio::join!(
            self.source.inspect(&progress, &start, &mut findings),
            self.identify_target(checkpoint)
        );
        let topics = self.source.inspect_topics(&progress, &mut findings).await;
        let target = findings.note(target);
        if let (Some(target), Some(_)) = (&target, &self.config.target.kafka) {
            findings
                .passed
                .push(format!("{target} answers and accepts the connection"));
        }
        let remembered = checkpoint
            .filter(|_| !options.accept_change)
            .map(|checkpoint| checkpoint.chain.clone());
        let (chain, watch) = (
            Chain::new(self.blueprint.lock().clone()),
            Watch::new(remembered.unwrap_or_default()),
        );
        if let Some((found, read)) = topics
            .filter(|found| Some(&found.cluster) == target.as_ref())
            .zip(self.config.source.topics.as_ref())
        {
            let _ = chain
                .blueprint
                .claims
                .read
                .set(read.consumer.selection.clone());
            findings.note(check_loop(&chain.blueprint, &found.topics));
        }
        if self
            .config
            .target
            .kafka
            .as_ref()
            .is_some_and(|kafka| kafka.weaker.is_some())
        {
            let delay = humantime::format_duration(self.checkpoint_delay());
            findings.warnings.push(Error::usage(format!(
                "acks = 1 gives up durability and idempotence: a retry can repeat a change, and one that the endpoint loses \
                 more than {delay} after acknowledging it (checkpoint_delay) is lost for good"
            )));
        }
        let survey = Survey {
            findings,
            target,
            ..Survey::new(chain, tables, watch)
        };
        blocking(move || Ok(survey.bind_all())).await
    }
}

impl Survey {
    pub fn new(chain: Chain, tables: Vec<Arc<Table>>, watch: Watch) -> Self {
        Self {
            findings: Findings::default(),
            target: None,
            chain,
            tables,
            watch,
            topics: Vec::new(),
        }
    }

    /// Logs the warnings that are new.
    pub fn warn(&self) {
        let warnings = self.findings.warnings.iter().map(ToString::to_string);
        warnings
            .filter(|warning| self.chain.blueprint.is_news(warning))
            .for_each(|warning| tracing::warn!("{warning}"));
    }

    /// Runs guests, so it blocks.
    pub fn bind_all(mut self) -> Self {
        let Self {
            findings,
            chain,
            tables,
            watch,
            topics,
            ..
        } = &mut self;
        let blueprint = chain.blueprint.clone();
        let all_tables_known = findings.problems.is_empty();
        let mut names: Vec<Option<Names>> = blueprint.steps.iter().map(|_| None).collect();
        let mut bound_all = true;
        let mut refusals = Vec::new();
        for table in tables.iter() {
            let Some(bound) = findings.note(chain.bind(table)) else {
                bound_all = false;
                continue;
            };
            for (index, link) in bound.links.iter().enumerate() {
                Names::meet(
                    &mut names[link.step],
                    bound.shape_before(index),
                    bound.unmatched(&blueprint, index),
                );
            }
            refusals.extend(watch.admit_at_start(&bound.summary).err());
            findings.note(
                bound
                    .certain_topic()
                    .map_or(Ok(()), |topic| bound.writer.try_out(topic)),
            );
            topics.extend(bound.certain_topic().cloned());
            topics.extend(bound.announcement.as_ref().map(|news| news.topic.clone()));
            topics.extend(
                bound
                    .policy
                    .dead_letter_topic
                    .as_deref()
                    .filter(|_| bound.policy.uses_dead_letters())
                    .map(Arc::from),
            );
        }
        topics.sort();
        topics.dedup();
        // A name may belong to a table that could not be read or bound.
        if !tables.is_empty() && bound_all && all_tables_known {
            for (step, names) in blueprint
                .steps
                .iter()
                .zip(names)
                .filter(|(step, _)| !step.config.optional)
            {
                let who = format!("{}: step {}", step.config.place, step.settings.name);
                names.into_iter().for_each(|names| {
                    names.report(&who, ", or set optional = true on the step", findings)
                });
            }
            check_other_names(&blueprint, tables, findings);
        }
        findings.problems.extend(refusals);
        self
    }
}

/// Where steps choose topics, a loop shows only with the first record, and still before it is sent.
fn check_loop(blueprint: &Blueprint, read: &[Arc<str>]) -> weir_model::Result<()> {
    if blueprint.steps.iter().any(|step| {
        !step.config.code.is_standard() || ["route", "outbox"].contains(&&*step.settings.transform)
    }) {
        return Ok(());
    }
    read.iter().try_for_each(|topic| {
        let table = Table {
            name: topic.to_string(),
            topic: Some(topic.clone()),
            ..Table::default()
        };
        blueprint.claims.claim(
            &blueprint.shape_of(table.into(), &Default::default()).topic,
            topic,
            false,
        )
    })
}

fn check_other_names(blueprint: &Blueprint, tables: &[Arc<Table>], findings: &mut Findings) {
    let mut protected = None;
    for table in tables {
        let shape = Shape::new(table.clone(), "".into(), false);
        let is_absent = |name: &&ColumnName| {
            !table
                .columns
                .iter()
                .any(|column| name.matches(&table.name, &column.name))
        };
        Names::meet(
            &mut protected,
            &shape,
            blueprint
                .protect
                .iter()
                .filter(is_absent)
                .map(ToString::to_string)
                .collect(),
        );
    }
    if let Some(mut names) = protected {
        // A protected column may be one that [source.columns] keeps out.
        names.certain &= !blueprint.columns_are_listed;
        names.report("protect", "", findings);
    }
    for (place, glob) in blueprint
        .table_names
        .iter()
        .filter(|(_, glob)| !tables.iter().any(|table| glob.matches(&table.name)))
    {
        let (given, names) = (glob.to_string(), || {
            tables.iter().map(|table| table.name.as_str())
        });
        let near = names()
            .find(|name| name.ends_with(&format!(".{given}")))
            .or_else(|| suggestion(&given, names()));
        let remedy = near.map_or_else(
            || "name a table as [source] selects it".into(),
            |near| format!("did you mean `{near}`?"),
        );
        findings.problems.push(
            Error::usage(format!("`{given}` matches none of the source's tables"))
                .within(place)
                .remedy(remedy),
        );
    }
}

/// Column names that have matched nothing in any table so far.
struct Names {
    unmatched: BTreeSet<String>,
    columns: BTreeSet<String>,
    /// Whether `columns` is all that there can be.
    certain: bool,
}

impl Names {
    fn meet(names: &mut Option<Self>, shape: &Shape, unmatched: Vec<String>) {
        let fresh = || Self {
            unmatched: unmatched.iter().cloned().collect(),
            columns: BTreeSet::new(),
            certain: true,
        };
        let names = names.get_or_insert_with(fresh);
        names.unmatched.retain(|name| unmatched.contains(name));
        names
            .columns
            .extend(shape.fields.iter().map(|field| field.name().to_owned()));
        names.certain &= shape.complete;
    }

    fn report(self, who: &str, way_out: &str, findings: &mut Findings) {
        for name in self.unmatched {
            let column = name.parse().map_or_else(
                |_| name.clone(),
                |name: ColumnName| name.column().to_string(),
            );
            let near = match suggestion(&column, self.columns.iter().map(String::as_str)) {
                Some(near) if near == column => "check the table that it names".into(),
                Some(near) => format!("did you mean `{near}`? Mend the name"),
                None => "mend the name".into(),
            };
            let error = Error::usage(format!(
                "{who} names column `{name}`, which matches nothing in its tables"
            ))
            .remedy(near + way_out);
            if self.certain {
                findings.problems.push(error)
            } else {
                findings.warnings.push(error)
            }
        }
    }
}

/// Each row as it enters, with the records that it becomes.
fn show_sample(chain: &mut Chain, batch: Batch, findings: &mut Findings) -> Vec<String> {
    let mut shown = vec![String::new(); batch.len()];
    for changes in &batch.changes {
        let fields = Shape::new(changes.table.clone(), "".into(), false).fields;
        for event in &changes.events {
            let text = &mut shown[event.ordinal as usize];
            *text = format!("{}\n  before: ", changes.table.name);
            event
                .data
                .or(event.old)
                .into_iter()
                .for_each(|row| _ = write_object(text, &fields, &changes.rows, row));
            text.push('\n');
        }
    }
    let mut output = Output::default();
    chain.process(batch.changes, &AtomicBool::new(false), &mut output);
    output.cut();
    if let Some((event, error)) = output.stop {
        shown.truncate(event.ordinal as usize + 1);
        findings.problems.push(error);
    }
    let lengths: Vec<_> = shown.iter().map(String::len).collect();
    for record in output.records.iter() {
        let text = &mut shown[record.spans.ordinal as usize];
        text.push_str("  after:  ");
        StdoutTarget::write_line(text, &output.records, &record);
    }
    for (ordinal, note) in output.dropped {
        shown[ordinal as usize] += &format!("  {note}\n");
    }
    shown
        .iter_mut()
        .zip(lengths)
        .filter(|(text, length)| text.len() == *length)
        .for_each(|(text, _)| text.push_str("  after:  nothing\n"));
    shown
}
