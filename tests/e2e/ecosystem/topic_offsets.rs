//! Where a topic source goes on when its group, its topic or its partitions change.

use std::ops::Range;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Offset, TopicPartitionList};
use weir_tests::{Finished, Kafka, Process, Signal, WAIT_LIMIT, unique_name, wait_for};

use super::topics::Rig;

const LATEST: &str = "--opt source.starting_offset=latest";

/// Sends a record for each number.
fn produce(rig: &Rig, partition: i32, numbers: Range<u32>) {
    let mut config = Kafka::shared().client_config();
    let producer: BaseProducer = config.set("enable.idempotence", "true").create().unwrap();
    for number in numbers {
        let text = number.to_string();
        let record = BaseRecord::to(&rig.name).key("k").payload(&text);
        producer.send(record.partition(partition)).unwrap();
    }
    producer.flush(WAIT_LIMIT).unwrap();
}

fn published(rig: &Rig) -> Vec<u32> {
    let records = Kafka::shared().records(&rig.output());
    records
        .iter()
        .map(|record| record.value_text().parse().unwrap())
        .collect()
}

fn wait_for_number(rig: &Rig, weir: &mut Process, number: u32) {
    weir.wait_until(&format!("record {number}"), || {
        published(rig).contains(&number)
    });
}

fn catch_up(rig: &Rig, flags: &str) -> Finished {
    rig.try_out(&format!("{} {flags}", rig.to_kafka()))
        .expect_success()
}

fn exactly_once() -> String {
    let topic = unique_name("positions");
    Kafka::shared().create_topic(&topic, 4, &[("cleanup.policy", "compact")]);
    format!("--opt delivery=exactly-once --opt positions_topic={topic}")
}

fn group(rig: &Rig) -> String {
    format!("weir-{}", rig.name)
}

fn expire_offsets(rig: &Rig) {
    Kafka::shared().delete_group(&group(rig));
}

fn reset_offset(rig: &Rig, offset: i64) {
    let mut config = Kafka::shared().client_config();
    let consumer: BaseConsumer = config.set("group.id", group(rig)).create().unwrap();
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(&rig.name, 0, Offset::Offset(offset))
        .unwrap();
    wait_for("the reset", || {
        consumer.commit(&list, CommitMode::Sync).ok()
    });
}

fn recreate(rig: &Rig) {
    let kafka = Kafka::shared();
    kafka.delete_topic(&rig.name);
    kafka.create_topic(&rig.name, 1, &[]);
}

#[test]
fn after_offsets_expire_it_goes_on_from_the_checkpoint() {
    for flags in [LATEST.to_owned(), exactly_once()] {
        let rig = Rig::new(1);
        catch_up(&rig, &flags);
        // First from where it has only started, and then from where it has read to.
        for numbers in [0..3, 3..6] {
            expire_offsets(&rig);
            produce(&rig, 0, numbers);
            catch_up(&rig, &flags).expect_log("goes on from the checkpoint");
        }
        assert_eq!(published(&rig), Vec::from_iter(0..6));
    }
}

#[test]
fn a_reset_of_the_group_or_another_group_wins_over_the_checkpoint() {
    for flags in [String::new(), exactly_once()] {
        let rig = Rig::new(1);
        produce(&rig, 0, 0..3);
        catch_up(&rig, &flags);
        reset_offset(&rig, 1);
        catch_up(&rig, &flags);

        // A reset that passes over records is remembered, although nothing is read after it.
        produce(&rig, 0, 3..5);
        reset_offset(&rig, 5);
        catch_up(&rig, &flags);
        expire_offsets(&rig);
        catch_up(&rig, &flags);
        assert_eq!(published(&rig), [0, 1, 2, 1, 2]);

        let other = format!(
            "--opt source.group_id={}-2 --opt source.starting_offset=4",
            rig.name
        );
        catch_up(&rig, &format!("{flags} {other}"));
        assert_eq!(published(&rig), [0, 1, 2, 1, 2, 4]);
    }
}

#[test]
fn after_offsets_expire_a_member_goes_on_from_where_another_has_got_to() {
    let rig = Rig::new(1);
    let flags = format!(
        "--source kafka://{}/{} --opt source.group_id={} --until-caught-up {} {}",
        Kafka::shared().bootstrap(),
        rig.name,
        group(&rig),
        rig.to_kafka(),
        exactly_once(),
    );
    let run_member = |name: &str| {
        let command = format!("run --name {}-{name} {flags}", rig.name);
        rig.runtime.run(command.split_whitespace()).expect_success();
    };
    produce(&rig, 0, 0..2);
    run_member("a");
    produce(&rig, 0, 2..4);
    run_member("b");
    expire_offsets(&rig);
    produce(&rig, 0, 4..6);
    run_member("a");
    assert_eq!(published(&rig), Vec::from_iter(0..6));
}

#[test]
fn a_topic_that_is_made_again_during_a_stop_is_read_whole() {
    let rig = Rig::new(1);
    catch_up(&rig, LATEST);
    produce(&rig, 0, 0..3);
    catch_up(&rig, LATEST);
    recreate(&rig);
    produce(&rig, 0, 3..10);
    catch_up(&rig, LATEST).expect_log("was deleted and made again");
    assert_eq!(published(&rig), Vec::from_iter(0..10));
}

#[test]
fn a_topic_that_is_made_again_during_a_run_is_read_whole_and_once() {
    for flags in [String::new(), exactly_once()] {
        let rig = Rig::new(1);
        produce(&rig, 0, 0..3);
        let mut weir = rig.start(&format!("{} {flags}", rig.to_kafka()));
        wait_for_number(&rig, &mut weir, 2);

        // While it is frozen, the new topic passes the old offset.
        weir.signal(Signal::STOP);
        recreate(&rig);
        produce(&rig, 0, 3..10);
        weir.signal(Signal::CONT);
        wait_for_number(&rig, &mut weir, 9);

        // This one stays shorter than the last.
        recreate(&rig);
        produce(&rig, 0, 10..11);
        wait_for_number(&rig, &mut weir, 10);
        weir.terminate()
            .expect_success()
            .expect_log("was deleted and made again");
        assert_eq!(published(&rig), Vec::from_iter(0..11));
    }
}

#[test]
fn an_added_partition_is_read_from_its_first_record() {
    let rig = Rig::new(1);
    let kafka = Kafka::shared();
    catch_up(&rig, LATEST);
    let mut weir = rig.start(&format!("{} {LATEST}", rig.to_kafka()));
    produce(&rig, 0, 0..1);
    wait_for_number(&rig, &mut weir, 0);
    kafka.grow_topic(&rig.name, 2);
    produce(&rig, 1, 1..3);
    wait_for_number(&rig, &mut weir, 2);
    weir.terminate().expect_success();

    kafka.grow_topic(&rig.name, 3);
    produce(&rig, 2, 3..5);
    catch_up(&rig, LATEST);
    assert_eq!(published(&rig), Vec::from_iter(0..5));
}
