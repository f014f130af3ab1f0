//! A running pipeline's `/metrics` and `/health`, read as strictly as Prometheus reads them.

use std::collections::{BTreeMap, HashMap};

use weir_tests::{Process, http_client, wait_for};

type Labels = BTreeMap<String, String>;

pub struct Endpoint(String);

impl Endpoint {
    pub fn of(weir: &mut Process) -> Self {
        let line = weir.wait_for_log("metrics are at ");
        Self(
            line.split_once("metrics are at ")
                .unwrap()
                .1
                .trim_end_matches("/metrics")
                .to_owned(),
        )
    }

    /// The status, the content type and the body.
    pub fn get(&self, path: &str) -> (u16, String, String) {
        let url = format!("{}{path}", self.0);
        let response = http_client().get(url).send().unwrap();
        let status = response.status().as_u16();
        let content_type = match response.headers().get("content-type") {
            Some(value) => value.to_str().unwrap().to_owned(),
            None => String::new(),
        };
        (status, content_type, response.text().unwrap())
    }

    /// Waits for this status of `/health` with `text` in its body.
    #[track_caller]
    pub fn wait_for_health(&self, status: u16, text: &str) -> String {
        wait_for(&format!("health {status} with {text:?}"), || {
            let (found, _, body) = self.get("/health");
            (found == status && body.contains(text)).then_some(body)
        })
    }

    pub fn scrape(&self) -> Scrape {
        let (status, kind, text) = self.get("/metrics");
        assert!(
            status == 200 && kind.starts_with("application/openmetrics-text"),
            "{status} {kind}"
        );
        Scrape::parse(&text)
    }

    /// Waits until a metric has one sample, whose value passes the test.
    #[track_caller]
    pub fn wait_for(&self, name: &str, test: impl Fn(f64) -> bool) -> Scrape {
        wait_for(&format!("a value of {name}"), || {
            Some(self.scrape()).filter(|now| now.find(name, &[]).is_some_and(&test))
        })
    }
}

#[derive(Debug)]
pub struct Scrape(BTreeMap<(String, Labels), f64>);

impl Scrape {
    fn parse(text: &str) -> Self {
        let mut kinds = HashMap::new();
        let mut samples = BTreeMap::new();
        for line in text
            .strip_suffix("# EOF\n")
            .expect("the text has its end mark")
            .lines()
        {
            if let Some(declared) = line.strip_prefix("# TYPE ") {
                let (family, kind) = declared.split_once(' ').unwrap();
                assert!(
                    kinds.insert(family, kind).is_none(),
                    "{family} is declared twice"
                );
            } else if !line.starts_with("# HELP ") {
                let (name, rest) = line.split_once('{').expect(line);
                let (labels, value) = rest.rsplit_once("} ").expect(line);
                let suffixes = [
                    ("", "gauge"),
                    ("_total", "counter"),
                    ("_sum", "histogram"),
                    ("_count", "histogram"),
                    ("_bucket", "histogram"),
                ];
                let is_declared = |(suffix, kind)| {
                    name.strip_suffix(suffix).and_then(|it| kinds.get(it)) == Some(&kind)
                };
                assert!(
                    is_name(name) && suffixes.into_iter().any(is_declared),
                    "{line} has no type"
                );
                let earlier = samples.insert(
                    (name.to_owned(), parse_labels(labels).expect(line)),
                    value.parse().expect(line),
                );
                assert!(earlier.is_none(), "{line} is there twice");
            }
        }
        Self(samples)
    }

    /// The value of the only sample with this name and these labels.
    #[track_caller]
    pub fn value(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.find(name, labels)
            .unwrap_or_else(|| panic!("no single {name} {labels:?} in {self:#?}"))
    }

    fn find(&self, name: &str, wanted: &[(&str, &str)]) -> Option<f64> {
        let has = |labels: &Labels| {
            wanted
                .iter()
                .all(|(key, value)| labels.get(*key).is_some_and(|it| it == value))
        };
        let mut found = self
            .0
            .iter()
            .filter(|((found, labels), _)| found == name && has(labels));
        found
            .next()
            .filter(|_| found.next().is_none())
            .map(|(_, &value)| value)
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn parse_labels(mut text: &str) -> Option<Labels> {
    let mut labels = Labels::new();
    loop {
        let (name, rest) = text.split_once("=\"").filter(|(name, _)| is_name(name))?;
        let mut value = String::new();
        let mut chars = rest.chars();
        loop {
            value.push(match chars.next()? {
                '"' => break,
                '\\' => chars
                    .next()
                    .filter(|c| "\\\"n".contains(*c))
                    .map(|c| if c == 'n' { '\n' } else { c })?,
                c => c,
            });
        }
        labels
            .insert(name.to_owned(), value)
            .is_none()
            .then_some(())?;
        match chars.as_str() {
            "" => return Some(labels),
            rest => text = rest.strip_prefix(',')?,
        }
    }
}
