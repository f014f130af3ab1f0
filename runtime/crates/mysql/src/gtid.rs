//! Global transaction ids, and sets of them. They name a transaction on every server that has it.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// In a request, the first and last byte of the count say that the set has tags.
const TAGGED_FORMAT: u64 = (1 << 56) | 1;

/// The id of one transaction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gtid {
    Mysql {
        source: GtidSource,
        number: u64,
    },
    Mariadb {
        domain: u32,
        server: u32,
        number: u64,
    },
}

impl fmt::Display for Gtid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mysql { source, number } => write!(f, "{source}:{number}"),
            Self::Mariadb {
                domain,
                server,
                number,
            } => write!(f, "{domain}-{server}-{number}"),
        }
    }
}

/// What MySQL numbers transactions under: the server that first ran them, and a tag.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct GtidSource {
    pub uuid: [u8; 16],
    /// This is empty unless the session chose a tag.
    pub tag: String,
}

impl fmt::Display for GtidSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&uuid_text(&self.uuid))?;
        if !self.tag.is_empty() {
            write!(f, ":{}", self.tag)?;
        }
        Ok(())
    }
}

/// Prints a UUID in its usual five groups.
pub fn uuid_text(bytes: &[u8; 16]) -> String {
    const HYPHENS_AT: [usize; 4] = [8, 13, 18, 23];
    let mut text = hex::encode(bytes);
    for index in HYPHENS_AT {
        text.insert(index, '-');
    }
    text
}

/// The last transaction of one of MariaDB's replication domains, which stands for all before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct DomainEnd {
    server: u32,
    number: u64,
}

/// The transactions of one of MySQL's sources, as ascending ranges that do not touch.
#[derive(Clone, Debug, PartialEq, Eq)]
struct SourceRanges {
    source: GtidSource,
    ranges: Vec<Range<u64>>,
}

/// A set of transactions. It is stored as the text that the server prints.
///
/// A server fills only one of the two fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct GtidSet {
    /// MySQL's transactions, sorted by source. Each published transaction holds a copy of the set,
    /// and a map would be many times larger.
    sources: Vec<SourceRanges>,
    /// MariaDB's transactions, by domain.
    domains: BTreeMap<u32, DomainEnd>,
}

impl GtidSet {
    /// Reads the text that either server prints.
    pub fn parse(text: &str) -> Option<Self> {
        let mut set = Self::default();
        for item in text.split(',').map(str::trim) {
            if let Some((uuid, parts)) = item.split_once(':') {
                set.parse_mysql_item(uuid, parts)?;
            } else if !item.is_empty() {
                set.add(&parse_mariadb_gtid(item)?);
            }
        }
        Some(set)
    }

    /// Adds an item such as `UUID:1-5:7:batch:1-2`, where a tag holds for the ranges after it.
    fn parse_mysql_item(&mut self, uuid: &str, parts: &str) -> Option<()> {
        let uuid = hex::decode(uuid.replace('-', "")).ok()?;
        let mut source = GtidSource {
            uuid: uuid.try_into().ok()?,
            tag: String::new(),
        };
        for part in parts.split(':') {
            if part.starts_with(|c: char| c.is_ascii_digit()) {
                let (first, last) = part.split_once('-').unwrap_or((part, part));
                let first: u64 = first.parse().ok()?;
                let last: u64 = last.parse().ok()?;
                self.add_range(&source, first..last.checked_add(1)?);
            } else {
                source.tag = part.to_owned();
            }
        }
        Some(())
    }

    pub fn is_empty(&self) -> bool {
        self.sources.is_empty() && self.domains.is_empty()
    }

    pub fn add(&mut self, gtid: &Gtid) {
        match *gtid {
            Gtid::Mysql { ref source, number } => {
                self.add_range(source, number..number.saturating_add(1));
            }
            Gtid::Mariadb {
                domain,
                server,
                number,
            } => {
                self.domains.insert(domain, DomainEnd { server, number });
            }
        }
    }

    /// Adds a range, joined with those that it overlaps or touches.
    fn add_range(&mut self, source: &GtidSource, mut new: Range<u64>) {
        if new.is_empty() {
            return;
        }
        let ranges = match self.search(source) {
            Ok(index) => &mut self.sources[index].ranges,
            Err(index) => {
                let first = SourceRanges {
                    source: source.clone(),
                    ranges: vec![new],
                };
                self.sources.insert(index, first);
                return;
            }
        };
        let first_touched = ranges.partition_point(|old| old.end < new.start);
        let after_touched = ranges.partition_point(|old| old.start <= new.end);
        for old in &ranges[first_touched..after_touched] {
            new.start = new.start.min(old.start);
            new.end = new.end.max(old.end);
        }
        ranges.splice(first_touched..after_touched, [new]);
    }

    pub fn contains(&self, gtid: &Gtid) -> bool {
        match *gtid {
            Gtid::Mysql { ref source, number } => {
                self.has_range(source, &(number..number.saturating_add(1)))
            }
            Gtid::Mariadb { domain, number, .. } => self.reaches(domain, number),
        }
    }

    /// Returns whether every transaction of `other` is in this set.
    pub fn includes(&self, other: &Self) -> bool {
        for SourceRanges { source, ranges } in &other.sources {
            if !ranges.iter().all(|range| self.has_range(source, range)) {
                return false;
            }
        }
        let mut domains = other.domains.iter();
        domains.all(|(&domain, end)| self.reaches(domain, end.number))
    }

    /// Returns whether both sets have transactions from one MySQL server, or in one MariaDB domain.
    pub fn is_related_to(&self, other: &Self) -> bool {
        let mut sources = self.sources.iter();
        let mut domains = self.domains.keys();
        sources.any(|own| other.search(&own.source).is_ok())
            || domains.any(|domain| other.domains.contains_key(domain))
    }

    /// Returns whether this MariaDB server wrote the set's last transaction in this domain.
    pub fn ends_with_writer(&self, domain: u32, server: u32) -> bool {
        let end = self.domains.get(&domain);
        end.is_some_and(|end| end.server == server)
    }

    /// Returns a source's index, or else the index at which it belongs.
    fn search(&self, source: &GtidSource) -> Result<usize, usize> {
        self.sources.binary_search_by(|own| own.source.cmp(source))
    }

    fn has_range(&self, source: &GtidSource, wanted: &Range<u64>) -> bool {
        let Ok(index) = self.search(source) else {
            return false;
        };
        let covers = |range: &Range<u64>| range.start <= wanted.start && wanted.end <= range.end;
        self.sources[index].ranges.iter().any(covers)
    }

    fn reaches(&self, domain: u32, number: u64) -> bool {
        let end = self.domains.get(&domain);
        end.is_some_and(|end| end.number >= number)
    }

    /// Encodes the set for MySQL's request for the log. The form with tags is used only if there
    /// are some, since older servers do not know it.
    pub fn encode(&self) -> Vec<u8> {
        let has_tags = self.sources.iter().any(|own| !own.source.tag.is_empty());
        let mut count = self.sources.len() as u64;
        if has_tags {
            count = (count << 8) | TAGGED_FORMAT;
        }
        let mut out = count.to_le_bytes().to_vec();
        for SourceRanges { source, ranges } in &self.sources {
            out.extend(source.uuid);
            if has_tags {
                // The length is a variable-length integer, of one byte.
                out.push((source.tag.len() << 1) as u8);
                out.extend(source.tag.as_bytes());
            }
            out.extend((ranges.len() as u64).to_le_bytes());
            for range in ranges {
                out.extend(range.start.to_le_bytes());
                out.extend(range.end.to_le_bytes());
            }
        }
        out
    }
}

/// Reads `DOMAIN-SERVER-NUMBER`.
pub fn parse_mariadb_gtid(text: &str) -> Option<Gtid> {
    let (domain, rest) = text.split_once('-')?;
    let (server, number) = rest.split_once('-')?;
    Some(Gtid::Mariadb {
        domain: domain.parse().ok()?,
        server: server.parse().ok()?,
        number: number.parse().ok()?,
    })
}

impl fmt::Display for GtidSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        for SourceRanges { source, ranges } in &self.sources {
            write!(f, "{separator}{source}")?;
            for range in ranges {
                write!(f, ":{}-{}", range.start, range.end - 1)?;
            }
            separator = ",";
        }
        for (domain, end) in &self.domains {
            write!(f, "{separator}{domain}-{}-{}", end.server, end.number)?;
            separator = ",";
        }
        Ok(())
    }
}

impl TryFrom<String> for GtidSet {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| format!("`{text}` is not a set of GTIDs"))
    }
}

impl From<GtidSet> for String {
    fn from(set: GtidSet) -> Self {
        set.to_string()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Sources 0 and 1 share a server, and differ in their tag.
    fn gtid(source: u8, number: u64) -> Gtid {
        let tag = if source == 1 { "batch" } else { "" };
        let source = GtidSource {
            uuid: [source / 2; 16],
            tag: tag.into(),
        };
        Gtid::Mysql { source, number }
    }

    #[test]
    fn a_set_holds_what_was_added_in_any_order_and_reads_back_from_its_text() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..200 {
            let mut set = GtidSet::default();
            let mut model = BTreeSet::new();
            for _ in 0..random.usize(..60) {
                let before = set.clone();
                let source = random.u8(..3);
                let number = random.u64(1..20);
                set.add(&gtid(source, number));
                let is_new = model.insert((source, number));
                assert!(set.includes(&before));
                assert_eq!(before.includes(&set), !is_new);
            }
            for source in 0..3 {
                for number in 0..21 {
                    let expected = model.contains(&(source, number));
                    assert_eq!(set.contains(&gtid(source, number)), expected);
                }
            }
            assert_eq!(GtidSet::parse(&set.to_string()), Some(set));
        }
    }

    #[test]
    fn the_servers_own_texts_are_read() {
        let uuid = "3e11fa47-71ca-11e1-9e33-c80aa9429562";
        let set = GtidSet::parse(&format!("{uuid}:1-2:4:batch:1,\n{uuid}:3")).unwrap();
        assert_eq!(set.to_string(), format!("{uuid}:1-4,{uuid}:batch:1-1"));

        let earlier = GtidSet::parse("0-1-9,2-1-5").unwrap();
        let later = GtidSet::parse("0-2-10,2-1-5").unwrap();
        assert!(later.includes(&earlier));
        assert!(!earlier.includes(&later));
    }
}
