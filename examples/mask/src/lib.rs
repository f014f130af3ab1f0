//! Masks the given `columns` or, with no settings, those whose names say that they hold personal
//! data.

mod personal;

use weir_sdk::{ColumnName, Effect, Event, Plan, Result, Selection, Transform};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Settings {
    /// The columns to mask. By default, those whose names say e-mail, phone, card or national id.
    columns: Option<Vec<ColumnName>>,
}

struct Mask {
    columns: Selection,
}

impl Transform for Mask {
    const NAME: &str = "mask";
    const DESCRIPTION: &str = "Replaces personal data with ***";
    type Settings = Settings;

    fn bind(settings: Settings, plan: &mut Plan) -> Result<Self> {
        let effect = Effect::new().hides().kind("text");
        let columns = match settings.columns.as_deref() {
            None => plan.change_where(|column| personal::is_personal(&column.name), effect),
            Some([]) => {
                return Err(
                    "setting `columns`: name at least one column, or leave the setting out".into(),
                );
            }
            Some(names) => plan.change(names, effect),
        };
        Ok(Self { columns })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        event.change(&self.columns, |_value, out| out.set("***"))
    }
}

weir_sdk::export!(Mask);

#[cfg(test)]
mod tests {
    use weir_sdk::Table;
    use weir_sdk::testing::{Record, Step};

    use super::Mask;

    const ROW: &str =
        r#"{"id":9007199254740993,"workEmail":"a@example.com","phone":null,"name":"Ada"}"#;

    fn bind(settings: &str) -> weir_sdk::Result<Step> {
        let table = Table::new("public.users")
            .with_key("id", "int64")
            .with_column("workEmail", "text")
            .with_column("phone", "int64")
            .with_column("name", "text");
        Step::bind::<Mask>(settings, table)
    }

    #[test]
    fn with_no_settings_it_masks_by_name_and_says_which() {
        let step = bind("{}").unwrap();
        let written: Vec<_> = step
            .plan()
            .writes
            .iter()
            .flatten()
            .map(|write| write.column.name.as_str())
            .collect();
        assert_eq!(written, ["workEmail", "phone"]);
        let masked = ROW.replace("a@example.com", "***");
        assert_eq!(
            step.apply(Record::update(ROW, ROW)).unwrap(),
            [Record::update(&masked, &masked)]
        );
    }

    #[test]
    fn given_columns_it_masks_only_those() {
        let sent = bind(r#"{"columns":["name"]}"#)
            .unwrap()
            .apply(Record::insert(ROW))
            .unwrap();
        assert_eq!(sent, [Record::insert(&ROW.replace("Ada", "***"))]);
    }

    #[test]
    fn an_empty_list_of_columns_is_refused() {
        assert!(
            bind(r#"{"columns":[]}"#)
                .unwrap_err()
                .to_string()
                .contains("at least one column")
        );
    }
}
