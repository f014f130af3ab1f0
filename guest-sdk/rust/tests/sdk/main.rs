//! The SDK, through its public interface.

mod events;
mod paths;
mod settings;

/// Binds a transform made of a `bind` body, which gives its state, and an `apply` body.
macro_rules! step {
    ($table:expr, |$plan:ident| -> $state:ty $bind:block, |$this:pat_param, $event:ident| $apply:expr) => {{
        struct Inline($state);
        impl weir_sdk::Transform for Inline {
            const NAME: &str = "inline";
            type Settings = weir_sdk::NoSettings;
            fn bind(_: Self::Settings, $plan: &mut weir_sdk::Plan) -> weir_sdk::Result<Self> {
                Ok(Self($bind))
            }
            fn apply(&self, $event: &mut weir_sdk::Event) -> weir_sdk::Result<()> {
                let $this = &self.0;
                $apply
            }
        }
        weir_sdk::testing::Step::bind::<Inline>("{}", $table)
    }};
}
use step;

fn names(names: &[&str]) -> Vec<weir_sdk::ColumnName> {
    names.iter().map(|name| name.parse().unwrap()).collect()
}
