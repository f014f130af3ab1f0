use weir_sdk::{ColumnName, Effect, Event, Plan, Result, Selection, Shape, Transform};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Settings {
    /// The columns to change.
    columns: Vec<ColumnName>,
}

struct Initials(Selection);

impl Transform for Initials {
    const NAME: &str = "my-transform";
    const DESCRIPTION: &str = "Keeps the first character of each named column";
    type Settings = Settings;

    /// Runs once for each table, and says what `apply` will do.
    fn bind(settings: Settings, plan: &mut Plan) -> Result<Self> {
        Ok(Self(plan.change(
            &settings.columns,
            Effect::new().hides().kind("text"),
        )))
    }

    /// Runs for each event. `change` covers both images, and skips null and absent values.
    fn apply(&self, event: &mut Event) -> Result<()> {
        event.change(&self.0, |value, out| {
            if value.shape() != Shape::String {
                return Err("not text".into());
            }
            let text = value.text()?;
            let first = text.chars().next().map_or(0, char::len_utf8);
            out.concat(&[&text[..first], "***"])
        })
    }
}

weir_sdk::export!(Initials);
