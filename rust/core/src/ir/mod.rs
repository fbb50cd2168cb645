//! The graph that lowering builds and the passes rewrite.
//!
//! All blocks share one arena of values and nodes. Each new node gets its types from ONNX's shape rules, and is
//! folded away where its result is already known. A node that breaks a rule leaves its problem in the graph, so that
//! formulas need no `?` at each step; whoever drives the building collects it with [`Graph::take_problem`].

mod arena;
mod attrs;
mod builder;
mod cloning;
mod constants;
mod contents;
mod dim;
mod evaluate;
mod fold;
mod guards;
mod layout;
pub mod limits;
pub mod model;
mod node;
mod node_ref;
mod op_type;
pub mod ops;
mod print;
mod quant_params;
mod ranks;
mod shapes;
pub mod sizes;
mod sweep;
mod symbols;
mod table;
pub mod tensor;
mod val;
pub mod verify;
mod weight;
mod weight_product;
mod weight_rounding;

pub use arena::Graph;
pub use attrs::Attr;
pub use builder::NodeBuilder;
pub use cloning::Substitution;
pub use dim::Dim;
pub use evaluate::SliceRange;
pub use node::{Block, Extents, LocationId, Node, NodeId, Source, Type, UsersOp, ValueId};
pub use node_ref::{LOOP_INPUTS, LOOP_OUTPUTS, NodeRef};
pub use quant_params::QuantParams;
pub use ranks::Ranks;
pub use sweep::Change;
pub use symbols::{Extent, Symbol};
pub use val::Val;
pub use weight::{Encoder, Weight};
