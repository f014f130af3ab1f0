//! Finds the offsets at which a member takes up the partitions that its group offers.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_connector::Feed;
use weir_model::{Error, Mark, Partition, Position, Progress, Result};

use super::membership::Membership;
use super::position::{PartitionPosition, RunIdentity};
use super::starting_point::{Evidence, StartingPoint};
use crate::consumer::{GroupOffset, OffsetSpec, Offsets, Reader, StampedOffsets, TopicId};

/// With a topic's name, this names the checkpoint's fact that holds a [`Subscription`].
const FACT_PREFIX: &str = "subscription/";

/// Records that a group has read a topic, whichever of its members had the partitions.
#[derive(Serialize, Deserialize)]
struct Subscription {
    group: Arc<str>,
    cluster: Option<Arc<str>>,
}

pub struct Assignments {
    pub run: Arc<RunIdentity>,
    pub membership: Membership,
    /// The checkpoint as the run has found it.
    pub at_start: Progress,
    pub is_exactly_once: bool,
}

impl Assignments {
    /// Returns whether the brokers have given topic ids to an earlier run.
    pub fn expects_topic_ids(&self) -> bool {
        let mut facts = self.at_start.facts.values();
        facts.any(|fact| {
            fact.read::<Subscription>()
                .is_some_and(|known| known.cluster.is_some())
        })
    }

    /// Returns where to start in each partition, once the group has those offsets too.
    pub fn settle(
        &self,
        reader: &Reader,
        offered: &[Partition],
        sent: &Progress,
    ) -> Result<Offsets> {
        let mut offsets = Offsets::new();
        let mut new_to_group = Offsets::new();
        let mut from_beginning = Vec::new();
        let mut as_configured = Vec::new();
        let mut warnings = BTreeSet::new();
        for (partition, evidence) in self.gather(reader, offered, sent)? {
            let point = evidence.starting_point();
            warnings.extend(self.warning(&partition.name, point));
            match point {
                StartingPoint::Group(offset) => {
                    offsets.insert(partition, offset);
                }
                StartingPoint::Checkpoint(offset) => {
                    new_to_group.insert(partition, offset);
                }
                StartingPoint::Unverified(offset) if self.is_exactly_once => {
                    return Err(self.cannot_verify(&partition, offset));
                }
                StartingPoint::Unverified(_)
                | StartingPoint::Recreated
                | StartingPoint::Beginning => {
                    from_beginning.push(partition);
                }
                StartingPoint::Configured => as_configured.push(partition),
            }
        }
        new_to_group.extend(
            reader
                .client()
                .resolve(&from_beginning, OffsetSpec::Earliest)?,
        );
        new_to_group.extend(reader.configured_starts(&as_configured)?);
        // Otherwise a restart would take "latest" anew, and pass over what came meanwhile.
        reader.commit(&self.stamp(&new_to_group))?;
        for warning in warnings {
            tracing::warn!("{warning}");
        }
        offsets.extend(new_to_group);
        Ok(offsets)
    }

    /// Returns the marks by which a later run knows of this assignment, even if no record comes.
    pub fn marks(&self, topics: &HashSet<Arc<str>>, offsets: Offsets, feed: &Feed) -> Vec<Mark> {
        let mut marks = Vec::new();
        for (partition, offset) in offsets {
            marks.push(self.run.log_of(partition).starting_mark(offset));
        }
        for topic in topics {
            let subscription = Subscription {
                group: self.run.group.clone(),
                cluster: self.run.topic_id(topic).map(|id| id.cluster),
            };
            marks.extend(feed.fact_mark(&format!("{FACT_PREFIX}{topic}"), Some(&subscription)));
        }
        marks
    }

    fn gather(
        &self,
        reader: &Reader,
        offered: &[Partition],
        sent: &Progress,
    ) -> Result<BTreeMap<Partition, Evidence>> {
        let mut in_group = reader.committed(offered)?;
        let mut all = BTreeMap::new();
        for partition in offered {
            let topic_id = self.run.topic_id(&partition.name);
            let own = sent.partitions.get(partition);
            let evidence = Evidence {
                in_group: in_group.remove(partition),
                published: Vec::from_iter(own.and_then(|own| self.of_this_group(own))),
                was_subscribed: self.was_subscribed(&partition.name, topic_id.as_ref()),
                topic_id,
            };
            all.insert(partition.clone(), evidence);
        }

        // Reading the other members' checkpoints is slow, so it is done only where it can matter.
        let is_lost = |evidence: &Evidence| evidence.was_subscribed && evidence.in_group.is_none();
        if all.values().any(is_lost) {
            for (partition, position) in self.membership.stored_positions()? {
                // Only the id shows that another pipeline has read this very topic.
                if let Some(evidence) = all.get_mut(&partition)
                    && is_lost(evidence)
                    && let Some(position) = self.of_this_group(&position)
                    && position.topic_id.is_some()
                {
                    evidence.published.push(position);
                }
            }
        }
        Ok(all)
    }

    fn of_this_group(&self, position: &Position) -> Option<PartitionPosition> {
        let position: PartitionPosition = position.read()?;
        (position.group == self.run.group).then_some(position)
    }

    fn was_subscribed(&self, topic: &str, id: Option<&TopicId>) -> bool {
        let fact = format!("{FACT_PREFIX}{topic}");
        let Some(earlier) = self.at_start.fact::<Subscription>(&fact) else {
            return false;
        };
        let is_other_cluster = match (&earlier.cluster, id) {
            (Some(cluster), Some(id)) => *cluster != id.cluster,
            _ => false,
        };
        earlier.group == self.run.group && !is_other_cluster
    }

    fn stamp(&self, offsets: &Offsets) -> StampedOffsets {
        let mut stamped = StampedOffsets::new();
        for (partition, &offset) in offsets {
            let topic_id = self.run.topic_id(&partition.name);
            stamped.insert(partition.clone(), GroupOffset { offset, topic_id });
        }
        stamped
    }

    fn warning(&self, topic: &str, point: StartingPoint) -> Option<String> {
        let lost = || {
            format!(
                "group {} has lost its offsets in topic {topic}",
                self.run.group
            )
        };
        match point {
            StartingPoint::Group(_) | StartingPoint::Configured => None,
            StartingPoint::Checkpoint(_) => Some(format!(
                "{}, so it goes on from the checkpoint; to start elsewhere, stop the pipeline and \
                 reset the group's offsets, or set another `group_id`",
                lost()
            )),
            StartingPoint::Unverified(_) => Some(format!(
                "{}, and with no topic id it is unknown whether the topic was made again, so it is \
                 read from its beginning",
                lost()
            )),
            StartingPoint::Recreated => Some(format!(
                "topic {topic} was deleted and made again, so it is read from its beginning; any \
                 records of the old one that were not yet read are lost"
            )),
            StartingPoint::Beginning => Some(format!(
                "no offset is known for a partition of topic {topic}, which was read before, so \
                 that partition is read from its beginning"
            )),
        }
    }

    fn cannot_verify(&self, partition: &Partition, offset: i64) -> Error {
        let Partition { name, number } = partition;
        Error::fatal(format!(
            "group {} has lost its offset in partition {number} of topic {name}, and with no topic \
             id it is unknown whether the topic was made again",
            self.run.group
        ))
        .remedy(format!(
            "set it with kafka-consumer-groups.sh --reset-offsets --topic {name}:{number}: \
             --to-earliest if the topic is new, and else --to-offset {offset}"
        ))
    }
}
