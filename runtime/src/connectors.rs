//! The kinds of source and target that this binary has. A new one is one more line here.

use weir_connector::Connectors;

pub const CONNECTORS: Connectors = Connectors {
    sources: &[
        weir_postgres::SOURCE,
        weir_mysql::SOURCE,
        weir_kafka::SOURCE,
        weir_files::SOURCE,
    ],
    // Standard output is last, since it takes any pipeline that names no other target.
    targets: &[weir_kafka::TARGET, weir_files::TARGET],
};

#[cfg(test)]
mod tests {
    use std::fs;

    use weir_config::{Flags, Keys, Secrets};
    use weir_engine::{Config, pipeline_keys};
    use weir_kafka::TopicSource;
    use weir_tests::{Certificate, Workdir, checkout};

    use super::*;

    /// Returns whether the manual has the key in backquotes, as a section, or in an example.
    fn is_named(manual: &str, key: &str) -> bool {
        let forms = [format!("`{key}`"), format!("{key}]"), format!("{key} = ")];
        forms.iter().any(|form| {
            let mut places = manual.match_indices(form).map(|(at, _)| &manual[..at]);
            places.any(|before| !before.ends_with(|c: char| c.is_alphanumeric() || c == '_'))
        })
    }

    fn check_keys(keys: &Keys, section: &str, manual: &str, faults: &mut Vec<String>) -> usize {
        let mut count = 0;
        for key in keys.iter() {
            let path = format!("{section}{}", key.name);
            if !is_named(manual, &key.name) {
                faults.push(format!("no page names {path}"));
            }
            if key.description.is_empty() && key.inner.iter().next().is_none() {
                faults.push(format!("{path} has no doc comment"));
            }
            count += 1 + check_keys(&key.inner, &format!("{path}."), manual, faults);
        }
        count
    }

    #[test]
    fn the_manual_names_every_key_and_each_has_a_description() {
        let mut manual = String::new();
        for page in fs::read_dir(checkout().join("docs")).unwrap() {
            manual += &fs::read_to_string(page.unwrap().path()).unwrap();
        }
        let mut faults = Vec::new();
        let count = check_keys(&pipeline_keys(&CONNECTORS), "", &manual, &mut faults);
        assert!(count > 100, "only {count} keys are listed");
        assert_eq!(faults, Vec::<String>::new());
    }

    #[test]
    fn released_pipeline_files_with_every_key_load() {
        let folder = Workdir::new("released");
        let released = checkout().join("tests/released/v1");
        let copy = |name: &str| folder.write(name, fs::read(released.join(name)).unwrap());
        let certificate = Certificate::authority("an authority");
        copy("weir.pub");
        folder.write("pipelines/secrets", "password=a-password");
        folder.write("pipelines/certificate.pem", certificate.pem());
        folder.write(
            "pipelines/key.pem",
            certificate.encrypted_key_pem("a-password"),
        );
        let load = |name: &str| {
            let file = Some(copy(&format!("pipelines/{name}.toml")));
            let flags = Flags {
                file,
                ..Flags::default()
            };
            Config::load(&flags, &Secrets::default(), &CONNECTORS).unwrap()
        };

        let postgres = load("postgres");
        assert_eq!(postgres.transform_threads, 2);
        assert_eq!(postgres.chain.steps().len(), 1);
        assert!(postgres.commits_with_data());
        assert_eq!(weir_mysql::server_id(&*load("mysql").source), Some(77));
        let topics = load("topics");
        assert_eq!(TopicSource::of(&*topics.source).unwrap().group(), "readers");
    }
}
