//! A temporary folder and the processes that run in it, all removed however the test process ends.
//!
//! Destructors are not enough: they run neither for a static nor after a signal. So each folder has
//! a janitor, a shell that reads from a pipe whose other end only this process holds. When the pipe
//! closes, by a drop or by our death, the janitor kills the folder's process group and removes the
//! folder. A process joins that group before it executes, so there is no moment at which it could
//! be missed.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::{Process, unique_name};

/// A temporary folder. Dropping it ends every process that was started in it.
pub struct Workdir {
    path: PathBuf,
    /// Leads the process group, so that its id stays ours while no other member is alive.
    leader: Child,
    janitor: Child,
}

impl Workdir {
    pub fn new(label: &str) -> Self {
        let folder = tempfile::Builder::new()
            .prefix(&format!("weir-{label}-"))
            .tempdir();
        let path = folder.expect("create a temporary folder").keep();
        let mut leader = shell("read -r _")
            .stdout(Stdio::null())
            .spawn()
            .expect("start sh");
        let janitor = shell(include_str!("janitor.sh"))
            .arg("weir-janitor")
            .arg(&path)
            .arg(leader.id().to_string())
            .stdout(leader.stdin.take().expect("piped"))
            .spawn()
            .expect("start sh");
        Self {
            path,
            leader,
            janitor,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a file in the folder, with any folders above it, and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().expect("inside the folder"))
            .and_then(|()| fs::write(&path, contents))
            .unwrap_or_else(|error| panic!("write {}: {error}", path.display()));
        path
    }

    /// Starts `command` in the folder with no input, capturing its output. `label` names it in
    /// failures.
    pub fn spawn(&self, label: &str, command: &mut Command) -> Process {
        self.spawn_with_stdin(label, command, Stdio::null())
    }

    pub fn spawn_with_stdin(&self, label: &str, command: &mut Command, stdin: Stdio) -> Process {
        let stem = unique_name(".output/process");
        let stdout = self.write(&format!("{stem}.stdout"), "");
        let stderr = self.write(&format!("{stem}.stderr"), "");
        let append = |path| {
            File::options()
                .append(true)
                .open(path)
                .expect("open a file just written")
        };
        let child = command
            .current_dir(&self.path)
            .process_group(self.leader.id().cast_signed())
            .stdin(stdin)
            .stdout(append(&stdout))
            .stderr(append(&stderr))
            .spawn()
            .unwrap_or_else(|error| {
                panic!(
                    "start {:?} in {}: {error}",
                    command.get_program(),
                    self.path.display()
                )
            });
        Process::new(label, child, stdout, stderr)
    }
}

impl Drop for Workdir {
    fn drop(&mut self) {
        // Waiting closes the janitor's input first.
        let _ = self.janitor.wait();
        let _ = self.leader.wait();
    }
}

/// Returns a shell in a process group of its own, out of reach of Ctrl-C.
fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-c", script])
        .current_dir("/")
        .process_group(0)
        .stdin(Stdio::piped())
        .stderr(Stdio::null());
    command
}
