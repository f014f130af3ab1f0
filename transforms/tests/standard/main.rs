//! The standard transforms, run natively.

mod drop;
mod mask;
mod route;

use weir_sdk::Table;

fn orders() -> Table {
    let table = Table::new("public.orders").with_key("id", "int64").with_column("email", "text");
    table.with_column("profile", "json").with_column("table", "text")
}
