//! Sends a batch of a pipeline's records, each through its lane and to its partitions.

use std::sync::Arc;

use rdkafka::message::{Header, OwnedHeaders};
use weir_connector::Receipt;
use weir_formats::messages::{Record, Records};
use weir_model::{Error, Operation, Result};

use super::delivery::PendingBatch;
use super::lanes::LaneChooser;
use super::queue::{FIRST_LANE, NativeRecord, Producer, RECORD_OVERHEAD};

impl Producer {
    /// Sends the records in order. The receipt is signed once all of them are safe.
    pub fn publish(&self, records: &Records, receipt: Receipt) -> Result<()> {
        let topics = records.topics();
        let mut partition_counts = self.ensure_topics(topics)?;
        let mut choosers = Vec::with_capacity(topics.len());
        for (topic, &partition_count) in topics.iter().zip(&partition_counts) {
            choosers.push(LaneChooser::new(self.lanes.len(), topic, partition_count));
        }

        let sizes = records.iter().map(|record| record.size() + RECORD_OVERHEAD);
        let batch = self.begin_batch(receipt, sizes.sum())?;
        for record in records.iter() {
            let lane = choosers[record.topic_index].lane_of(&record);
            match record.partition {
                Some(chosen) => {
                    let known_count = &mut partition_counts[record.topic_index];
                    if chosen >= *known_count {
                        *known_count = self.recount_partitions(lane, record.topic, chosen)?;
                    }
                    self.produce(lane, &record, Some(chosen), &batch)?;
                }
                None if record.operation == Operation::Truncate => {
                    self.produce_to_all_partitions(&record, &batch)?;
                }
                None => self.produce(lane, &record, None, &batch)?,
            }
        }
        if let Some(topic) = topics.first() {
            self.check_no_fatal_error(topic)?;
        }
        batch.finish_queueing();
        Ok(())
    }

    /// Returns the number of partitions of a topic that may have grown, provided that it now has
    /// the one that a step has chosen.
    fn recount_partitions(&self, lane: usize, topic: &str, chosen: u32) -> Result<u32> {
        let count = self.current_partition_count(lane, topic)?;
        if chosen >= count {
            let cause = format!("a step chose a partition past the {count} that topic {topic} has");
            return Err(Error::fatal(cause).remedy("add partitions, or change the step"));
        }
        Ok(count)
    }

    /// With no partition, the library chooses one by the key.
    #[inline]
    fn produce(
        &self,
        lane: usize,
        record: &Record<'_>,
        partition: Option<u32>,
        batch: &Arc<PendingBatch>,
    ) -> Result<()> {
        let mut headers = OwnedHeaders::new_with_capacity(record.header_capacity());
        for (key, value) in record.headers() {
            headers = headers.insert(Header { key, value });
        }
        let mut native = NativeRecord::with_opaque_to(record.topic, batch.clone());
        native.partition = partition.map(u32::cast_signed);
        native.key = record.key;
        native.payload = record.value;
        native.headers = Some(headers);
        self.enqueue(lane, native)
    }

    /// A TRUNCATE concerns every key, so it must stand in order in every partition. Lanes keep no
    /// order among themselves, so all of them are emptied before it and after.
    fn produce_to_all_partitions(
        &self,
        record: &Record<'_>,
        batch: &Arc<PendingBatch>,
    ) -> Result<()> {
        // The records that this batch has queued so far must be flushed before it is complete.
        self.in_flight.dispatcher.batch_queued();
        self.empty_lanes(batch)?;
        for partition in 0..self.current_partition_count(FIRST_LANE, record.topic)? {
            self.produce(FIRST_LANE, record, Some(partition), batch)?;
        }
        self.empty_lanes(batch)?;
        self.in_flight.dispatcher.batch_acknowledged();
        Ok(())
    }

    /// Waits until all that was queued is acknowledged, while `batch` is still being queued.
    fn empty_lanes(&self, batch: &PendingBatch) -> Result<()> {
        if self.lanes.len() == 1 {
            return Ok(());
        }
        self.wait_for_window(|used| used == batch.bytes && batch.is_acknowledged_so_far())
    }
}
