//! Reading a run's output at the test's own pace.

use std::fs::File;
use std::io::Read;

use weir_tests::{Finished, Process, wait_until};

use super::{Event, events};

/// The reading end of a run's standard output.
pub struct Tap {
    pipe: File,
    bytes: Vec<u8>,
    lines: usize,
}

impl Tap {
    pub(super) fn new(pipe: File) -> Self {
        Self {
            pipe,
            bytes: Vec::new(),
            lines: 0,
        }
    }

    /// Reads a little, if there is anything. Returns how many lines have been read in all.
    pub fn read_a_little(&mut self) -> usize {
        self.read(16 << 10);
        self.lines
    }

    /// Reads until at least `lines` lines have come in all.
    #[track_caller]
    pub fn read_lines(&mut self, process: &mut Process, lines: usize) {
        process.wait_until("lines of output", || {
            while self.lines < lines && self.read(64 << 10) {}
            self.lines >= lines
        });
    }

    /// Reads until the process has ended, and returns all events since the start.
    #[track_caller]
    pub fn finish(mut self, mut process: Process) -> (Finished, Vec<Event>) {
        wait_until("the run to end", || {
            let has_ended = !process.is_running();
            while self.read(64 << 10) {}
            has_ended
        });
        (
            process.wait(),
            events(&String::from_utf8_lossy(&self.bytes)),
        )
    }

    /// Kills the process, and returns all events that it wrote.
    pub fn kill(self, mut process: Process) -> Vec<Event> {
        process.signal(weir_tests::Signal::KILL);
        let (_, events) = self.finish(process);
        events
    }

    /// Reads up to `most` bytes, and returns whether there were any.
    fn read(&mut self, most: u64) -> bool {
        let before = self.bytes.len();
        // An error says that the pipe is empty for now; what came before it has been kept.
        let _ = (&self.pipe).take(most).read_to_end(&mut self.bytes);
        self.lines += self.bytes[before..]
            .iter()
            .filter(|&&byte| byte == b'\n')
            .count();
        self.bytes.len() > before
    }
}
