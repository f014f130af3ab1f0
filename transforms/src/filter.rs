//! The `filter` transform: discards events.

use weir_sdk::{Event, NoSettings, Plan, Result, Transform};

/// The `filter` transform. The host evaluates the step's `when`, so this sees no value.
pub struct Filter;

impl Transform for Filter {
    const NAME: &str = "filter";
    const DESCRIPTION: &str = "Discards every event that the step's `when` selects";
    type Settings = NoSettings;

    fn bind(_: NoSettings, plan: &mut Plan) -> Result<Self> {
        plan.may_discard();
        Ok(Self)
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        event.discard();
        Ok(())
    }
}
