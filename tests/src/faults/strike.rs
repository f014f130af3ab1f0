//! How each fault is brought about, and then taken away. What follows is up to the pipeline.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::Duration;

use fastrand::Rng;
use rdkafka::consumer::{BaseConsumer, Consumer};

use super::Fault;
use super::rig::{BROKERS, Rig, STALL_TIMEOUT};
use crate::Proxy;

impl Rig {
    pub fn strike(&mut self, fault: Fault, random: &mut Rng) {
        // Longer than the time between checkpoints, so that one which passed unacknowledged records
        // would be saved.
        let moment = Duration::from_millis(random.u64(400..1_000));
        match fault {
            Fault::Kill => {
                self.take_process().kill();
                while random.u32(..3) == 0 {
                    self.launch(&[]);
                    self.pass(Duration::from_millis(random.u64(..600)));
                    self.take_process().kill();
                }
                self.launch(&[]);
            }
            Fault::KillUnacknowledged => {
                self.on_brokers(Proxy::stall);
                self.pass(moment);
                self.take_process().kill();
                self.lose_what_is_held();
                self.launch(&[]);
            }
            Fault::Terminate => {
                self.terminate();
                self.launch(&[]);
            }
            Fault::DatabaseRestart => self.source.restart(),
            Fault::DatabaseCrash => self.source.crash_and_recover(),
            Fault::DatabaseCut => self.to_database.cut(),
            Fault::DatabaseStall => {
                let connections = self.to_database.connections();
                self.to_database.stall();
                self.wait_until("the stall to be noticed", |rig| {
                    rig.to_database.connections() > connections
                });
                self.to_database.resume();
            }
            Fault::DatabaseStranded => self.to_database.strand(),
            Fault::BrokerCut => self.on_brokers(Proxy::cut),
            Fault::BrokerStall => {
                self.on_brokers(Proxy::stall);
                // Past the time-out, the first try of a request reaches its broker about when the
                // second does.
                self.pass(if random.bool() {
                    moment
                } else {
                    STALL_TIMEOUT + 2 * moment
                });
                self.on_brokers(Proxy::resume);
            }
            Fault::BrokerStranded => self.on_brokers(Proxy::strand),
            Fault::BrokerLostAcks => {
                self.on_brokers(Proxy::stall_replies);
                self.pass(moment);
                self.lose_what_is_held();
            }
            Fault::BrokerLoss => {
                let node = random.usize(1..=BROKERS);
                self.kafka.kill_node(node);
                self.catch_up();
                self.kafka.start_node(node);
                self.wait_for_replicas();
            }
            Fault::BrokerRollingRestart => {
                for node in 1..=BROKERS {
                    self.kafka.stop_node(node);
                    self.kafka.start_node(node);
                    self.wait_for_replicas();
                }
            }
            Fault::BrokerOutage => {
                for node in 1..=BROKERS {
                    self.kafka.kill_node(node);
                }
                self.pass(self.outage);
                self.kafka.start();
                self.wait_for_replicas();
            }
            Fault::FullDisk => self.with_full_disk(|rig| rig.pass(moment)),
            Fault::FullDiskKill => self.with_full_disk(|rig| {
                rig.pass(moment);
                rig.take_process().kill();
                rig.launch(&[]);
                rig.wait_until("a save to fail again", |rig| rig.failed_saves() > 0);
            }),
            Fault::DamagedCheckpoint => self.damage_checkpoint(random),
            Fault::LogRotation => self.rotate_log(random),
            Fault::DdlWhileDown => self.alter_while_down(random),
        }
    }

    fn on_brokers(&self, act: fn(&Proxy)) {
        for proxy in self.kafka.proxies() {
            act(proxy);
        }
    }

    /// Ends a stall of the brokers. The open connections are stranded first, so that nothing which
    /// was held back on them gets through.
    fn lose_what_is_held(&self) {
        self.on_brokers(Proxy::strand);
        self.on_brokers(Proxy::resume);
        self.on_brokers(Proxy::cut);
    }

    /// A second broker must not go before the first is back in sync.
    fn wait_for_replicas(&mut self) {
        let client: BaseConsumer = self
            .kafka
            .client_config()
            .create()
            .expect("create a Kafka client");
        self.wait_until("all replicas to be in sync", |rig| {
            let Ok(metadata) = client.fetch_metadata(Some(&rig.table), STALL_TIMEOUT) else {
                return false;
            };
            let Some(topic) = metadata.topics().first() else {
                return false;
            };
            let partitions = topic.partitions();
            !partitions.is_empty()
                && partitions
                    .iter()
                    .all(|partition| partition.isr().len() == BROKERS)
        });
    }

    /// Every write to `/dev/full` fails as on a full disk, and linking to it needs no right to
    /// mount.
    fn with_full_disk(&mut self, meanwhile: impl FnOnce(&mut Self)) {
        let draft = self.checkpoint().with_extension("checkpoint-new");
        let failed = self.failed_saves();
        self.wait_until("a moment between saves", |_| {
            symlink("/dev/full", &draft).is_ok()
        });
        self.wait_until("a save to fail", |rig| rig.failed_saves() > failed);
        meanwhile(self);
        fs::remove_file(draft).expect("remove a link");
        let saved = fs::read(self.checkpoint()).expect("the last checkpoint is still there");
        self.wait_until("a new checkpoint", |rig| {
            fs::read(rig.checkpoint()).is_ok_and(|now| now != saved)
        });
    }

    fn failed_saves(&self) -> usize {
        self.log()
            .lines()
            .filter(|line| line.contains("cannot save the checkpoint") && line.contains("No space"))
            .count()
    }

    /// The pipeline must refuse to start, and then does as its own message says.
    fn damage_checkpoint(&mut self, random: &mut Rng) {
        self.take_process().kill();
        let mut bytes = fs::read(self.checkpoint()).expect("read the checkpoint");
        let at = random.usize(..bytes.len() - 1);
        if random.bool() {
            bytes.truncate(at);
        } else {
            bytes[at] = 0;
        }
        fs::write(self.checkpoint(), bytes).expect("write the checkpoint");
        self.launch(&[]);
        let refusal = self
            .take_process()
            .wait()
            .expect_code(1)
            .expect_log("is damaged")
            .expect_log("move it away");
        let option = refusal
            .stderr
            .split_once("start with --opt ")
            .and_then(|(_, rest)| rest.split([',', ' ']).next());
        fs::rename(
            self.checkpoint(),
            self.checkpoint().with_extension("damaged"),
        )
        .expect("move the checkpoint");
        self.launch(&["--opt", option.expect("the message names an option")]);
        self.wait_until("a new checkpoint", |rig| rig.checkpoint().exists());
    }
}
