//! The `route` transform: chooses the topic.

mod pattern;
pub mod template;

use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{Event, Parts, Plan, Result, Transform};

use pattern::Pattern;
use template::{Template, current_topic};

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// A regular expression for the whole of the current topic. A topic that does not match stays.
    pattern: Option<String>,
    /// The new topic where `pattern` matches, with $1 or ${name} for its groups.
    replacement: Option<String>,
    /// In place of `pattern`: a template over {table}, {schema}, {name}, {topic}, {date:%Y%m%d} and {COLUMN}.
    topic: Option<String>,
    /// Puts `__table` first in the key, so that tables can share a topic.
    #[serde(default)]
    table_in_key: bool,
}

/// The `route` transform.
pub struct Route(Rule);

enum Rule {
    Pattern(Pattern),
    Template(Template),
}

impl Transform for Route {
    const NAME: &str = "route";
    const DESCRIPTION: &str = "Chooses the topic, by a regular expression or by a template";
    type Settings = Settings;

    fn bind(settings: Settings, plan: &mut Plan) -> Result<Self> {
        if settings.table_in_key {
            plan.table_in_key();
        }
        let rule = match (settings.pattern, settings.replacement, settings.topic) {
            (Some(pattern), Some(replacement), None) => {
                let pattern = Pattern::new(&pattern, &replacement)?;
                match &plan.table().topic {
                    Some(topic) => route_whole_table(plan, pattern.rename(topic)),
                    None => {
                        plan.read_parts(Parts::TOPIC);
                        plan.write_parts(Parts::TOPIC);
                    }
                }
                Rule::Pattern(pattern)
            }
            (None, None, Some(topic)) => {
                let template = Template::new(&topic, plan)?;
                match template.constant() {
                    Some(topic) => route_whole_table(plan, Some(topic.to_owned())),
                    None => plan.write_parts(Parts::TOPIC),
                }
                Rule::Template(template)
            }
            _ => return Err("give either `pattern` and `replacement`, or `topic`".into()),
        };
        Ok(Self(rule))
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        let topic = match &self.0 {
            Rule::Pattern(pattern) => pattern.rename(current_topic(event)?),
            Rule::Template(template) => Some(template.render(event)?),
        };
        if let Some(topic) = topic {
            event.set_topic(topic);
        }
        Ok(())
    }
}

/// Leaves the work to the host, since all events of the table go the same way.
fn route_whole_table(plan: &mut Plan, topic: Option<String>) {
    plan.skip_apply();
    if let Some(topic) = topic {
        plan.set_topic(topic);
    }
}
