//! Migrations of partitions. Each holds one band of ids.

use super::application::Application;
use super::columns::alter;
use super::schema::{BAND_WIDTH, Name, Partition, Table, mysql_partition_list};
use super::server::Engine;

const MOST_PARTITIONS: usize = 6;

impl Application<'_> {
    /// Makes up a partition whose band is above all others.
    pub fn new_partition(&mut self, parent: &Name) -> Partition {
        let band = self.next_number();
        Partition {
            name: parent.beside(format!("p{band}")),
            band,
        }
    }

    fn pick_with_room(&mut self) -> Option<usize> {
        self.pick(|table| table.is_partitioned() && table.partitions.len() < MOST_PARTITIONS)
    }

    /// Returns the index of a table, and that table without one of its partitions.
    fn pick_without_partition(&mut self) -> Option<(usize, Table, Partition)> {
        let index = self.pick(|table| table.partitions.len() > 1)?;
        let mut parent = self.tables[index].clone();
        let at = self.random.usize(..parent.partitions.len());
        let partition = parent.partitions.remove(at);
        Some((index, parent, partition))
    }

    /// Takes a table that can become a partition of `parent` out of the list, if there is one with
    /// a suitable band. Otherwise creates and fills one, with `new_band`.
    fn take_newcomer(
        &mut self,
        parent: &Table,
        is_suitable: impl Fn(u64) -> bool,
        new_band: u64,
    ) -> Table {
        // MySQL also minds the order of the columns, which the suite does not keep track of.
        let can_reuse = self.engine.is_postgres();
        let found = self.pick(|table| {
            let fits = table.is_plain() && table.columns == parent.columns;
            can_reuse && fits && table.band != 0 && is_suitable(table.band)
        });
        if let Some(index) = found {
            return self.tables.remove(index);
        }
        let mut table = parent.plain_twin(self.new_name());
        table.band = new_band;
        let mut statements = Vec::new();
        if self.engine.is_postgres() {
            statements.extend(table.create(self.engine));
        } else {
            // Columns that were added or dropped instantly would make the two differ.
            statements.push(alter(parent, "FORCE"));
            statements.push(format!("CREATE TABLE {} LIKE {}", table.name, parent.name));
            statements.push(alter(&table, "REMOVE PARTITIONING"));
        }
        statements.push(self.fill(&table));
        self.execute_together(&statements);
        self.note_migration(&table.name);
        table
    }

    pub fn create_partition(&mut self) -> Option<()> {
        let index = self.pick_with_room()?;
        let mut parent = self.tables[index].clone();
        let partition = self.new_partition(&parent.name);
        let sql = if self.engine.is_postgres() {
            parent.create_postgres_partition(&partition)
        } else {
            let definition = partition.bounds(self.engine);
            alter(&parent, &format!("ADD PARTITION ({definition})"))
        };
        parent.partitions.push(partition);
        self.migrate(index, vec![sql], parent);
        Some(())
    }

    /// Makes a table with rows into a partition. MySQL can only exchange one.
    pub fn attach_partition(&mut self) -> Option<()> {
        (self.engine != Engine::Mysql).then_some(())?;
        let index = self.pick_with_room()?;
        let parent = self.tables[index].clone();
        let new = self.new_partition(&parent.name);
        let is_free = |band| parent.partitions.iter().all(|taken| taken.band != band);
        let table = self.take_newcomer(&parent, is_free, new.band);

        let partition = if self.engine.is_postgres() {
            Partition {
                name: table.name.clone(),
                band: table.band,
            }
        } else {
            new
        };
        let bounds = partition.bounds(self.engine);
        let change = if self.engine.is_postgres() {
            format!("ATTACH PARTITION {} {bounds}", table.name)
        } else {
            format!("CONVERT TABLE {} TO {bounds}", table.name)
        };
        self.attach(&table, &[alter(&parent, &change)]);
        self.note_migration(&parent.name);
        let partitions = &mut self.table_named(&parent.name).partitions;
        partitions.push(partition);
        partitions.sort_by_key(|partition| partition.band);
        Some(())
    }

    /// Runs the statements that make `table` a partition.
    fn attach(&mut self, table: &Table, statements: &[String]) {
        // After a swap, a writer that had not heard of it may have left a row of another band.
        let stray = format!("FLOOR(id / {BAND_WIDTH}) <> {}", table.band);
        self.show_tables_to_writers();
        self.execute(&format!("DELETE FROM {} WHERE {stray}", table.name));
        self.depart(table, statements);
    }

    fn table_named(&mut self, name: &Name) -> &mut Table {
        let found = self.tables.iter_mut().find(|table| table.name == *name);
        found.expect("the table is still there")
    }

    pub fn detach_partition(&mut self) -> Option<()> {
        (self.engine != Engine::Mysql && self.has_room_for_a_table()).then_some(())?;
        let (index, parent, partition) = self.pick_without_partition()?;
        let mut table = parent.plain_twin(partition.name.clone());
        table.band = partition.band;
        if self.engine.is_postgres() {
            let sql = alter(&parent, &format!("DETACH PARTITION {}", table.name));
            self.migrate(index, vec![sql], parent);
        } else {
            table.name = self.new_name();
            let old = &partition.name.table;
            let change = format!("CONVERT PARTITION {old} TO TABLE {}", table.name);
            self.migrate(index, vec![alter(&parent, &change)], parent);
        }
        self.note_migration(&table.name);
        self.tables.push(table);
        Some(())
    }

    pub fn drop_partition(&mut self) -> Option<()> {
        let (index, parent, partition) = self.pick_without_partition()?;
        let sql = if self.engine.is_postgres() {
            format!("DROP TABLE {}", partition.name)
        } else {
            alter(&parent, &format!("DROP PARTITION {}", partition.name.table))
        };
        self.migrate(index, vec![sql], parent);
        Some(())
    }

    pub fn truncate_partition(&mut self) -> Option<()> {
        let index = self.pick(Table::is_partitioned)?;
        let parent = self.tables[index].clone();
        let name = &self.random.choice(&parent.partitions)?.name;
        let sql = if self.engine.is_postgres() {
            format!("TRUNCATE {name}")
        } else {
            alter(&parent, &format!("TRUNCATE PARTITION {}", name.table))
        };
        self.migrate(index, vec![sql], parent);
        Some(())
    }

    /// Has a table and a partition change places.
    pub fn exchange_partition(&mut self) -> Option<()> {
        self.has_room_for_a_table().then_some(())?;
        let index = self.pick(Table::is_partitioned)?;
        let parent = self.tables[index].clone();
        let at = self.random.usize(..parent.partitions.len());
        let old = parent.partitions[at].clone();
        let mut table = self.take_newcomer(&parent, |band| band == old.band, old.band);
        if self.engine.is_postgres() {
            let bounds = old.bounds(self.engine);
            let statements = [
                alter(&parent, &format!("DETACH PARTITION {}", old.name)),
                alter(
                    &parent,
                    &format!("ATTACH PARTITION {} {bounds}", table.name),
                ),
            ];
            self.attach(&table, &statements);
            self.table_named(&parent.name).partitions[at].name = table.name;
            table.name = old.name;
        } else {
            let old = &old.name.table;
            let change = format!("EXCHANGE PARTITION {old} WITH TABLE {}", table.name);
            self.execute(&alter(&parent, &change));
        }
        self.note_migration(&parent.name);
        self.note_migration(&table.name);
        self.tables.push(table);
        Some(())
    }

    /// Merges MySQL's first two partitions, or splits a new one off its last. No row changes.
    pub fn reorganise_partitions(&mut self) -> Option<()> {
        (!self.engine.is_postgres()).then_some(())?;
        let index = self.pick(Table::is_partitioned)?;
        let mut parent = self.tables[index].clone();
        let count = parent.partitions.len();
        let (old, new) = if count > 2 {
            let first = parent.partitions.remove(0);
            let old = format!("{}, {}", first.name.table, parent.partitions[0].name.table);
            (old, mysql_partition_list(&parent.partitions[..1]))
        } else {
            let old = parent.partitions[count - 1].name.table.clone();
            let added = self.new_partition(&parent.name);
            parent.partitions.push(added);
            (old, mysql_partition_list(&parent.partitions[count - 1..]))
        };
        let sql = alter(&parent, &format!("REORGANIZE PARTITION {old} INTO ({new})"));
        self.migrate(index, vec![sql], parent);
        Some(())
    }
}
