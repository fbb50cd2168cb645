//! The ops by name, for `use crate::ir::ops::*`.
//!
//! As a value, `Conv` is the op. As a type, it is a view of such a node, whose methods are the operands and attributes
//! that the table gives it. A form that several ops share, such as `Convolution`, is a view of any of them.

pub use super::attrs::{
    Approximation, Attrs, AutoPad, Coordinates, Direction, Hazards, Key, Mode, NearestMode, PaddingMode, Reduction,
    Rounding, WithAttrs, key,
};
pub use super::node_ref::View;
pub use super::op_type::OpType::{self, *};
pub use super::op_type::traits::*;

use super::node_ref::NodeRef;
use super::table::op_table;
use super::val::Val;

macro_rules! view {
    (
        $view:ident [$($op:ident)+] ($($operand:ident),* $(; $($spare:ident),+)?)
        { $($name:ident $(= $default:expr)?),* $(; $($optional:ident),+)? }
    ) => {
        #[derive(Clone)]
        #[allow(dead_code, clippy::upper_case_acronyms, reason = "no rule looks at some of the ops")]
        pub struct $view<'g> {
            node: NodeRef<'g>,
        }

        impl<'g> View<'g> for $view<'g> {
            fn covers(op: OpType) -> bool {
                matches!(op, $(OpType::$op)|+)
            }

            fn unchecked(node: NodeRef<'g>) -> Self {
                $view { node }
            }
        }

        impl<'g> std::ops::Deref for $view<'g> {
            type Target = NodeRef<'g>;

            fn deref(&self) -> &NodeRef<'g> {
                &self.node
            }
        }

        #[allow(dead_code, non_camel_case_types, reason = "no rule reads some of the operands")]
        const _: () = {
            enum Position { $($operand,)* $($($spare,)+)? }

            impl<'g> $view<'g> {
                $(pub fn $operand(&self) -> Val<'g> {
                    self.node.arg(Position::$operand as usize)
                })*
                $($(pub fn $spare(&self) -> Option<Val<'g>> {
                    self.node.optional(Position::$spare as usize)
                })+)?
                $(pub fn $name(&self) -> <key::$name as Key>::Value {
                    self.node.attrs.get(key::$name)$(.or(Some($default)))?.unwrap_or_default()
                })*
                $($(pub fn $optional(&self) -> Option<<key::$optional as Key>::Value> {
                    self.node.attrs.get(key::$optional)
                })+)?
            }
        };
    };
}

macro_rules! views {
    ($($form:ident $operands:tt $attributes:tt [$($op:ident: $shapes:expr, $traits:expr, $fold:expr;)+])+) => {$(
        view!($form [$($op)+] $operands $attributes);
        views!(@each [$($op)+] $operands $attributes);
    )+};
    // The view of a form with one op is that op's already.
    (@each [$only:ident] $operands:tt $attributes:tt) => {};
    (@each [$($op:ident)+] $operands:tt $attributes:tt) => { $(view!($op [$op] $operands $attributes);)+ };
}

op_table!(views);

// What convolutions and pools share.
view!(Window [Conv ConvTranspose MaxPool AveragePool] (x) { kernel_shape, strides; pads, auto_pad, dilations });

impl<'g> NodeRef<'g> {
    /// For a convolution or a pool.
    pub fn as_window(&self) -> Window<'g> {
        Window::unchecked(self.clone())
    }
}
