//! What the operator does to the pipeline: of their own accord, or because Weir says so.

use fastrand::Rng;

use super::Suite;
use super::log::Message;
use super::remedy::{self, Step};
use super::schema::Key;
use super::server::Server;
use crate::{Finished, Signal};

/// A stop can come again for another event, or because a kill undid its remedy, but not for ever.
const MOST_EQUAL_STOPS: usize = 3;

impl Suite<'_> {
    /// Returns as soon as records flow, so that the first operations meet the first snapshot.
    pub fn start_for_the_first_time(&mut self) {
        self.pipeline.start(&[]);
        self.wait_until("the first record", |suite| {
            suite.pipeline.consumer.records > 0
        });
    }

    /// Takes in what the pipeline has put out. If it has stopped, follows the remedy and starts it.
    pub fn attend(&mut self) {
        if let Some(refusal) = &*self.application.writers().refusal.lock().expect("no panic") {
            let problem = format!("a publication made the application fail: {refusal}");
            self.journal.fail(&problem, remedy::first_table(refusal));
        }
        let Some(errors) = self.pipeline.poll() else {
            return;
        };
        if errors.is_empty() {
            self.journal.fail("Weir ended without an error", None);
        }
        let mut steps = Vec::new();
        for error in &errors {
            self.recent_stops.push(error.cause.clone());
            let equal_stops = self
                .recent_stops
                .iter()
                .filter(|stop| **stop == error.cause);
            if equal_stops.count() > MOST_EQUAL_STOPS {
                let problem = format!("the remedy does not help: {error:?}");
                self.journal
                    .fail(&problem, remedy::first_table(&error.cause));
            }
            *self.report.stops.entry(error.kind()).or_default() += 1;
            steps.extend(self.steps_of(error));
        }
        self.take_steps(&steps);
    }

    /// Follows the remedies of reports on tables, with one restart at most.
    pub fn follow_reports(&mut self, messages: &[Message]) {
        let mut steps = Vec::new();
        for message in messages {
            steps.extend(self.steps_of(message));
        }
        self.take_steps(&steps);
    }

    fn steps_of(&mut self, message: &Message) -> Vec<Step> {
        let steps = remedy::steps(message);
        if steps.is_empty() {
            let problem = format!("the suite does not know this remedy: {message:?}");
            self.journal
                .fail(&problem, remedy::first_table(&message.cause));
        }
        let kinds: Vec<_> = steps.iter().map(Step::kind).collect();
        *self.report.remedies.entry(kinds.join(", ")).or_default() += 1;
        steps
    }

    /// Takes the steps, with a restart if they edit the file, and leaves the pipeline started.
    fn take_steps(&mut self, steps: &[Step]) {
        let file_before = self.pipeline.settings.to_toml();
        let mut flags = Vec::new();
        let mut snapshots = Vec::new();
        for step in steps {
            self.journal.note(&format!("the remedy: {step:?}"));
            let settings = &mut self.pipeline.settings;
            match step.clone() {
                Step::Execute(sql) => self.application.execute(&sql),
                Step::SetErrorPolicy { key, value } => {
                    settings.errors.insert(key.into(), value.into());
                }
                Step::SetForTable { table, key, value } => {
                    let section = settings.by_table.entry(table).or_default();
                    section.insert(key.into(), value);
                }
                Step::StopNaming(table) => settings.tables.retain(|named| *named != table),
                Step::Name(table) => settings.tables.push(table),
                Step::StartWithResnapshot(table) => flags.extend(["--resnapshot".into(), table]),
                Step::Snapshot(arguments) => snapshots.push(format!("snapshot {arguments}")),
            }
        }
        if self.pipeline.settings.to_toml() != file_before || !flags.is_empty() {
            self.pipeline.stop(Signal::TERM);
            self.pipeline.write_file();
        }
        for command in snapshots {
            let arguments: Vec<_> = command.split(' ').collect();
            let finished = self.pipeline.command(&arguments);
            self.expect_success(&finished, remedy::first_table(&command));
        }
        if !self.pipeline.is_started() {
            self.pipeline.start(&flags);
        }
    }

    fn expect_success(&self, command: &Finished, table: Option<&str>) {
        if !command.status.success() {
            let problem = format!("the command failed: {}", command.stderr);
            self.journal.fail(&problem, table);
        }
    }

    /// Mends one reported table while the writes go on, if Weir reports any.
    pub fn follow_one_remedy(&mut self) -> Option<()> {
        (self.downtime_left == 0).then_some(())?;
        let reported = self.pipeline.reported().unwrap_or_default();
        self.attend();
        let mut messages = Vec::new();
        for table in &self.application.tables {
            let name = table.name.to_string();
            // The report on a keyless table may be for the one that had its name a moment ago.
            let is_current = table.key == Key::Primary && reported.needing_repair.contains(&name);
            if is_current && let Some(message) = self.pipeline.log.reports.get(&name) {
                messages.push(message.clone());
            }
        }
        messages.retain(|message| message.cause.contains(super::log::NEEDS_REPAIR));
        if let Some(message) = self.operator_random.choice(messages) {
            self.follow_reports(&[message]);
        }
        Some(())
    }

    /// Returns whether a table was exact at the last check, and has not been migrated since.
    fn is_untouched(&self, table: &str) -> bool {
        self.exact_tables.contains(table) && !self.application.migrated.contains(table)
    }

    pub fn ask_for_snapshot(&mut self, flags: &[&str]) -> Option<()> {
        let index = self.application.pick(|table| table.name.is_captured())?;
        let table = self.application.tables[index].name.to_string();
        let finished = self
            .pipeline
            .command(&[&["snapshot", &table], flags].concat());
        // Weir may not know of any other table yet, and takes one snapshot of a table at a time.
        if self.is_untouched(&table) && !is_refused_as_busy(&finished) {
            self.expect_success(&finished, Some(&table));
        }
        Some(())
    }

    /// Cancelling can dismiss a report or end a first snapshot, so it is for tables with neither.
    pub fn ask_for_snapshot_and_cancel(&mut self) -> Option<()> {
        let mut tables = self.exact_tables.clone();
        tables.retain(|table| self.is_untouched(table));
        if let Some(table) = self.operator_random.choice(tables) {
            let finished = self.pipeline.command(&["snapshot", &table]);
            if !is_refused_as_busy(&finished) {
                self.expect_success(&finished, Some(&table));
            }
            let finished = self.pipeline.command(&["snapshot", &table, "--cancel"]);
            self.expect_success(&finished, Some(&table));
        }
        Some(())
    }

    pub fn kill(&mut self) -> Option<()> {
        (self.downtime_left == 0).then_some(())?;
        self.pipeline.stop(Signal::KILL);
        self.pipeline.start(&[]);
        Some(())
    }

    pub fn begin_downtime(&mut self, random: &mut Rng) -> Option<()> {
        (self.downtime_left == 0).then_some(())?;
        self.pipeline
            .stop(random.choice([Signal::TERM, Signal::KILL])?);
        self.downtime_left = random.usize(5..20);
        Some(())
    }

    pub fn count_down_downtime(&mut self) {
        if self.downtime_left == 1 {
            self.end_downtime();
        }
        self.downtime_left = self.downtime_left.saturating_sub(1);
    }

    pub fn end_downtime(&mut self) {
        if self.downtime_left > 0 {
            self.downtime_left = 0;
            self.pipeline.start(&[]);
        }
    }

    pub fn reload(&mut self) -> Option<()> {
        (self.downtime_left == 0).then_some(())?;
        // A pipeline that is starting or stopping takes no reload.
        self.wait_for_heartbeat();
        let finished = self.pipeline.command(&["reload"]);
        if !finished.status.success() {
            let stops_before = self.recent_stops.len();
            self.wait_for_heartbeat();
            if self.recent_stops.len() == stops_before {
                self.expect_success(&finished, None);
            }
        }
        Some(())
    }

    pub fn remove_pipeline(&mut self, server: &Server) {
        self.pipeline.stop(Signal::TERM);
        let finished = self.pipeline.command(&["remove"]);
        self.expect_success(&finished, None);
        let mut leftovers = [server.leftovers(), self.pipeline.state_files()].concat();
        // The empty lock file stays, since two processes could otherwise lock different files.
        leftovers.retain(|name| !name.ends_with(".lock"));
        if !leftovers.is_empty() {
            self.journal
                .fail(&format!("`runtime remove` left {leftovers:?}"), None);
        }
    }
}

fn is_refused_as_busy(command: &Finished) -> bool {
    command.stderr.contains("has an unfinished snapshot")
}
