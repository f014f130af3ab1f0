//! A step's `grant` and `allow`: what it may see and do.

use weir_config::{FromNode, Located, Node, setting};
use weir_model::Result;
use weir_names::ColumnName;
use weir_sandbox::{Allow, Grant};

use super::values::{ColumnSetting, choose};

/// An item of `grant`: the name of a whole column.
#[derive(Clone, Debug)]
pub struct GrantedColumn(pub ColumnName);

impl FromNode for GrantedColumn {
    fn from_node(node: &Node) -> Result<Self> {
        let ColumnSetting(name) = ColumnSetting::from_node(node)?;
        if !name.path().is_empty() {
            return Err(node.error("takes whole columns, not paths into them"));
        }
        Ok(Self(name))
    }
}

setting!(GrantedColumn);

/// An item of `allow`.
#[derive(Clone, Copy, Debug)]
pub struct AllowSetting(pub Allow);

impl FromNode for AllowSetting {
    fn from_node(node: &Node) -> Result<Self> {
        choose(node, &Allow::ALL, Allow::as_str).map(Self)
    }
}

setting!(AllowSetting);

/// Returns what the two keys give a step. Without `grant`, that is the whole event.
pub fn combine(
    grant: Option<&[GrantedColumn]>,
    allow: Option<&Located<Vec<AllowSetting>>>,
) -> Result<Grant> {
    let Some(columns) = grant else {
        return match allow {
            None => Ok(Grant::WholeEvent),
            Some(allow) => Err(allow
                .error("has no effect without `grant`")
                .remedy("grant = [] gives a step no column")),
        };
    };
    let allowed = allow.map_or(&[][..], |allow| &allow.value);
    Ok(Grant::Only {
        columns: columns.iter().map(|column| column.0.clone()).collect(),
        allow: allowed.iter().map(|allowed| allowed.0).collect(),
        asked: None,
    })
}
