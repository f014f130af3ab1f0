//! Shows that the build under test goes on from what the first release has stored.
//!
//! Each case runs the old build under continuous writes, stops it, goes on with the new one, and
//! audits the topic. A case panics at the first broken promise, and the next one runs regardless.
//! `docs/faults.md` gives the method.

mod accounts;
mod case;
mod checkpoint;
mod cluster;
mod database;
mod guard;
mod lab;
mod topic_source;

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::process;
use std::time::Instant;

use self::case::Case;
use self::lab::Lab;

#[derive(clap::Args)]
pub struct Options {
    /// The `runtime` binary of the first release
    #[arg(long, value_name = "OLD_RUNTIME")]
    from: PathBuf,
    /// Runs only the cases whose names hold this text; it can be given several times
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
}

pub fn run(options: &Options) {
    let old_binary = options.from.canonicalize().unwrap_or_else(|error| {
        eprintln!("{}: {error}", options.from.display());
        process::exit(2);
    });
    let mut cases = Case::all();
    if !options.only.is_empty() {
        cases.retain(|case| {
            let name = case.to_string();
            options.only.iter().any(|text| name.contains(text))
        });
    }
    if cases.is_empty() {
        eprintln!("no case has a name that --only matches");
        process::exit(2);
    }

    let failures = run_all(&Lab::start(&old_binary), &cases);
    println!("{} of {} cases passed", cases.len() - failures, cases.len());
    if failures > 0 {
        process::exit(1);
    }
}

/// Prints a line for each case, and returns how many have failed.
fn run_all(lab: &Lab, cases: &[Case]) -> usize {
    let mut failures = 0;
    for &case in cases {
        let began = Instant::now();
        let result = panic::catch_unwind(AssertUnwindSafe(|| run_case(lab, case)));
        let seconds = began.elapsed().as_secs();
        let name = case.to_string();
        match result {
            Ok(findings) => println!("ok      {name:<50} {seconds:>3} s  {findings}"),
            Err(panic) => {
                failures += 1;
                println!("FAILED  {name:<50} {seconds:>3} s  {}", first_line(&*panic));
            }
        }
    }
    failures
}

/// Returns what the case has found, in a line.
fn run_case(lab: &Lab, case: Case) -> String {
    // The case before may have failed while the network was slow.
    lab.restore_network();
    match case {
        Case::Database(database, delivery, phase, stop) => {
            database::run(lab, database, delivery, phase, stop)
        }
        Case::TopicSource(stop) => topic_source::run(lab, stop),
        Case::Guard(database) => guard::run(lab, database),
        Case::WholeCluster(phase, stop) => cluster::upgrade_whole(lab, phase, stop),
        Case::RollingCluster(phase) => cluster::upgrade_one_at_a_time(lab, phase),
    }
}

fn first_line(panic: &(dyn Any + Send)) -> &str {
    let message = match panic.downcast_ref::<String>() {
        Some(message) => message,
        None => panic.downcast_ref::<&str>().copied().unwrap_or_default(),
    };
    message.lines().next().unwrap_or_default()
}
