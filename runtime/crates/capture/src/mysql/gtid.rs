//! Sets of transactions, by their global ids.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gtid {
    Mysql {
        source: Source,
        number: u64,
    },
    Mariadb {
        domain: u32,
        server: u32,
        number: u64,
    },
}

/// A server's UUID, and a tag, which is mostly empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source(pub [u8; 16], pub String);

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{}{}",
            uuid(&self.0),
            if self.1.is_empty() { "" } else { ":" },
            self.1
        )
    }
}

pub fn uuid(bytes: &[u8; 16]) -> String {
    let mut text = hex::encode(bytes);
    [20, 16, 12, 8]
        .into_iter()
        .for_each(|at| text.insert(at, '-'));
    text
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

/// A server fills only one of the two.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GtidSet {
    /// MySQL: ascending ranges that do not touch.
    ranges: BTreeMap<Source, Vec<Range<u64>>>,
    /// MariaDB: for each domain, the server and number of its last transaction.
    domains: BTreeMap<u32, (u32, u64)>,
}

impl GtidSet {
    /// Reads the text that either server prints.
    pub fn parse(text: &str) -> Option<Self> {
        let mut set = Self::default();
        for item in text
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
        {
            let Some((uuid, rest)) = item.split_once(':') else {
                let [domain, server, number] = item.split('-').collect::<Vec<_>>()[..] else {
                    return None;
                };
                set.domains.insert(
                    domain.parse().ok()?,
                    (server.parse().ok()?, number.parse().ok()?),
                );
                continue;
            };
            let mut source = Source(
                hex::decode(uuid.replace('-', "")).ok()?.try_into().ok()?,
                String::new(),
            );
            for part in rest.split(':') {
                if part.starts_with(|c: char| c.is_ascii_digit()) {
                    let (first, last) = part.split_once('-').unwrap_or((part, part));
                    set.add_range(
                        &source,
                        first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?,
                    );
                } else {
                    source.1 = part.to_owned();
                }
            }
        }
        Some(set)
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty() && self.domains.is_empty()
    }

    pub fn add(&mut self, gtid: &Gtid) {
        match *gtid {
            Gtid::Mysql { ref source, number } => {
                self.add_range(source, number..number.saturating_add(1))
            }
            Gtid::Mariadb {
                domain,
                server,
                number,
            } => _ = self.domains.insert(domain, (server, number)),
        }
    }

    fn add_range(&mut self, source: &Source, new: Range<u64>) {
        if new.is_empty() {
            return;
        }
        let Some(ranges) = self.ranges.get_mut(source) else {
            self.ranges.insert(source.clone(), vec![new]);
            return;
        };
        let touched = ranges.partition_point(|old| old.end < new.start)
            ..ranges.partition_point(|old| old.start <= new.end);
        let joined = ranges[touched.clone()].iter().fold(new, |all, old| {
            all.start.min(old.start)..all.end.max(old.end)
        });
        ranges.splice(touched, [joined]);
    }

    pub fn contains(&self, gtid: &Gtid) -> bool {
        match *gtid {
            Gtid::Mysql { ref source, number } => {
                self.has_range(source, &(number..number.saturating_add(1)))
            }
            Gtid::Mariadb { domain, number, .. } => self.reaches(domain, number),
        }
    }

    pub fn includes(&self, other: &Self) -> bool {
        other
            .ranges
            .iter()
            .all(|(source, ranges)| ranges.iter().all(|range| self.has_range(source, range)))
            && other
                .domains
                .iter()
                .all(|(&domain, &(_, number))| self.reaches(domain, number))
    }

    /// Whether the two have had transactions from one server.
    pub fn is_related_to(&self, other: &Self) -> bool {
        self.ranges
            .keys()
            .any(|source| other.ranges.contains_key(source))
            || self
                .domains
                .keys()
                .any(|domain| other.domains.contains_key(domain))
    }

    fn has_range(&self, source: &Source, wanted: &Range<u64>) -> bool {
        self.ranges.get(source).is_some_and(|ranges| {
            ranges
                .iter()
                .any(|range| range.start <= wanted.start && wanted.end <= range.end)
        })
    }

    fn reaches(&self, domain: u32, number: u64) -> bool {
        self.domains
            .get(&domain)
            .is_some_and(|&(_, last)| last >= number)
    }

    /// As MySQL takes it in a request. Only servers that know tags know the form that has them.
    pub fn encode(&self) -> Vec<u8> {
        let (count, has_tags) = (
            self.ranges.len() as u64,
            self.ranges.keys().any(|source| !source.1.is_empty()),
        );
        let mut out = if has_tags {
            1 << 56 | count << 8 | 1
        } else {
            count
        }
        .to_le_bytes()
        .to_vec();
        for (Source(uuid, tag), ranges) in &self.ranges {
            out.extend(uuid);
            if has_tags {
                out.push((tag.len() << 1) as u8);
                out.extend(tag.as_bytes());
            }
            let bounds = ranges.iter().flat_map(|range| [range.start, range.end]);
            out.extend(
                std::iter::once(ranges.len() as u64)
                    .chain(bounds)
                    .flat_map(u64::to_le_bytes),
            );
        }
        out
    }
}

impl fmt::Display for GtidSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut comma = "";
        for (source, ranges) in &self.ranges {
            write!(f, "{}{source}", std::mem::replace(&mut comma, ","))?;
            ranges
                .iter()
                .try_for_each(|range| write!(f, ":{}-{}", range.start, range.end - 1))?;
        }
        let mut domains = self.domains.iter();
        domains.try_for_each(|(domain, (server, number))| {
            write!(
                f,
                "{}{domain}-{server}-{number}",
                std::mem::replace(&mut comma, ",")
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_set_holds_what_was_added_in_any_order_and_reads_back_from_its_text() {
        let mut random = fastrand::Rng::with_seed(5);
        let gtid = |(source, number): (u8, u64)| Gtid::Mysql {
            source: Source(
                [source / 2; 16],
                ["", "batch"][usize::from(source % 2)].into(),
            ),
            number,
        };
        for _ in 0..200 {
            let (mut set, mut model) = (GtidSet::default(), BTreeSet::new());
            for _ in 0..random.usize(..60) {
                let (before, id) = (set.clone(), (random.u8(..3), random.u64(1..20)));
                set.add(&gtid(id));
                assert!(set.includes(&before) && before.includes(&set) != model.insert(id));
            }
            let mut all = (0..3).flat_map(|source| (0..21).map(move |number| (source, number)));
            assert!(all.all(|id| set.contains(&gtid(id)) == model.contains(&id)));
            assert_eq!(GtidSet::parse(&set.to_string()), Some(set));
        }
    }

    #[test]
    fn the_servers_own_texts_are_read() {
        let uuid = "3e11fa47-71ca-11e1-9e33-c80aa9429562";
        let set = GtidSet::parse(&format!("{uuid}:1-2:4:batch:1,\n{uuid}:3")).unwrap();
        assert_eq!(set.to_string(), format!("{uuid}:1-4,{uuid}:batch:1-1"));
        let [earlier, later] =
            ["0-1-9,2-1-5", "0-2-10,2-1-5"].map(|text| GtidSet::parse(text).unwrap());
        assert!(later.includes(&earlier) && !earlier.includes(&later));
    }
}
