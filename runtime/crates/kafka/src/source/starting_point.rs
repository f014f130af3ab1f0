//! Decides where one partition starts.
//!
//! The group's offset comes first: another member may have gone further than this one's checkpoint
//! knows, and an operator may have reset it. The checkpoint is for when the brokers have lost it.
//! In doubt a partition is read from its beginning, which can repeat records and never skips one.

use super::position::PartitionPosition;
use crate::consumer::{GroupOffset, TopicId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StartingPoint {
    Group(i64),
    /// The group's offset has expired, or was deleted.
    Checkpoint(i64),
    /// The same, or else the topic was made again: without its id, the two look alike.
    Unverified(i64),
    /// The topic was made again, so earlier offsets mean nothing.
    Recreated,
    /// The group has read the topic before, so this partition is new or was another member's.
    Beginning,
    /// `starting_offset` decides.
    Configured,
}

/// All that is known of a partition.
pub struct Evidence {
    pub topic_id: Option<TopicId>,
    pub in_group: Option<GroupOffset>,
    /// What this member's checkpoint, and any of the others', says that this group has published.
    pub published: Vec<PartitionPosition>,
    /// Whether an earlier run has read the topic in this group.
    pub was_subscribed: bool,
}

impl Evidence {
    pub fn starting_point(&self) -> StartingPoint {
        let in_group = self.in_group.as_ref();
        if let Some(in_group) = in_group
            && !self.is_left_over(in_group)
        {
            return StartingPoint::Group(in_group.offset);
        }
        let mut verified = None;
        let mut unverified = None;
        let mut is_recreated = in_group.is_some();
        for position in &self.published {
            match (&self.topic_id, &position.topic_id) {
                (Some(now), Some(then)) if now == then => {
                    verified = verified.max(Some(position.offset));
                }
                (Some(now), Some(then)) => is_recreated |= now.replaces(then),
                _ => unverified = unverified.max(Some(position.offset)),
            }
        }
        match (verified, unverified) {
            (Some(offset), _) => StartingPoint::Checkpoint(offset),
            _ if is_recreated => StartingPoint::Recreated,
            (None, Some(0)) => StartingPoint::Beginning,
            (None, Some(offset)) => StartingPoint::Unverified(offset),
            (None, None) if self.was_subscribed => StartingPoint::Beginning,
            (None, None) => StartingPoint::Configured,
        }
    }

    /// Returns whether the group's offset was committed for an earlier topic of this name.
    fn is_left_over(&self, in_group: &GroupOffset) -> bool {
        match (&self.topic_id, &in_group.topic_id) {
            (Some(now), Some(then)) => now.replaces(then),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(cluster: &str, topic: &str) -> Option<TopicId> {
        Some(TopicId {
            cluster: cluster.into(),
            topic: topic.into(),
        })
    }

    fn start(
        topic_id: Option<TopicId>,
        in_group: Option<(i64, Option<TopicId>)>,
        published: &[(i64, Option<TopicId>)],
    ) -> StartingPoint {
        let position = |(offset, topic_id)| PartitionPosition {
            offset,
            group: "group".into(),
            topic_id,
            run: None,
        };
        let evidence = Evidence {
            topic_id,
            in_group: in_group.map(|(offset, topic_id)| GroupOffset { offset, topic_id }),
            published: published.iter().cloned().map(position).collect(),
            was_subscribed: false,
        };
        evidence.starting_point()
    }

    #[test]
    fn an_operators_offset_wins_even_in_a_topic_that_was_made_again() {
        let start = start(id("c", "new"), Some((2, None)), &[(9, id("c", "old"))]);
        assert_eq!(start, StartingPoint::Group(2));
    }

    #[test]
    fn an_offset_that_was_committed_for_the_deleted_topic_is_ignored() {
        let left_over = Some((9, id("c", "old")));
        assert_eq!(
            start(id("c", "new"), left_over, &[]),
            StartingPoint::Recreated
        );
    }

    #[test]
    fn a_mirror_keeps_its_translated_offsets_and_has_no_use_for_the_checkpoint() {
        let original = (9, id("c", "a"));
        let translated = Some((4, id("c", "a")));
        assert_eq!(
            start(id("d", "b"), translated, &[]),
            StartingPoint::Group(4)
        );
        assert_eq!(
            start(id("d", "b"), None, &[original]),
            StartingPoint::Configured
        );
    }

    #[test]
    fn the_furthest_member_counts_among_those_that_read_this_very_topic() {
        let published = [(3, id("c", "a")), (5, id("c", "a")), (9, id("c", "old"))];
        assert_eq!(
            start(id("c", "a"), None, &published),
            StartingPoint::Checkpoint(5)
        );
    }

    #[test]
    fn without_topic_ids_the_checkpoint_is_not_trusted_and_the_group_is() {
        assert_eq!(
            start(None, None, &[(9, None)]),
            StartingPoint::Unverified(9)
        );
        assert_eq!(
            start(None, Some((4, None)), &[(9, None)]),
            StartingPoint::Group(4)
        );
    }
}
