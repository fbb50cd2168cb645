//! The graph that lowering builds and the later stages rewrite.
//!
//! All blocks share one arena of values and nodes. Each new node gets its types from ONNX's shape rules, and is
//! folded away where its result is already known. A node that breaks a rule leaves its problem in the graph, so that
//! formulas need no `?` at each step; whoever drives the building collects it with [`Graph::take_problem`].

mod affine;
mod arena;
mod attrs;
mod builder;
mod constants;
mod contents;
mod dim;
mod driver;
mod evaluate;
pub mod filters;
mod fold;
mod layout;
mod magnified;
mod node;
mod node_ref;
mod op_type;
pub mod ops;
pub mod prelude;
mod print;
mod ranks;
pub mod rule;
mod shapes;
pub mod sizes;
mod sweep;
mod symbols;
mod table;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod val;
mod verify;
mod weight;
mod weight_product;

pub use affine::Affine;
pub use arena::{Graph, Scope};
pub use attrs::Attr;
pub use builder::NodeBuilder;
pub use dim::Dim;
pub use driver::{Driver, Group, RuleRecord};
pub use magnified::TailError;
pub use node::{Block, Extents, Node, NodeId, PlaceId, Source, Type, UsersOp, ValueId};
pub use ranks::Ranks;
pub use symbols::Extent;
pub use val::Val;
pub use weight::Weight;
