//! Makes nodes, branches and loops.

use std::rc::Rc;

use super::arena::Graph;
use super::node::{Block, Node, NodeId, Source, Type, UsersOp};
use super::node_ref::NodeRef;
use super::ops::*;
use super::symbols::Extent;
use super::val::Val;
use super::{contents, fold, shapes};
use crate::ir::limits;
use crate::ir::tensor::DType;
use crate::problem::{Problem, Result, ensure};

#[must_use = "a node is made by `emit`"]
pub struct NodeBuilder<'g> {
    g: &'g Graph,
    node: Node,
    types: Option<Vec<Type>>,
}

impl Graph {
    /// Starts a node in the form that it has in the newest opset. An input may be an `Option`.
    pub fn node<'g>(
        &'g self,
        op: OpType,
        inputs: impl IntoIterator<Item = impl Into<Option<Val<'g>>>>,
    ) -> NodeBuilder<'g> {
        let mut inputs: Vec<_> = inputs.into_iter().map(|input| input.into().map(Val::id)).collect();
        while inputs.last() == Some(&None) {
            inputs.pop();
        }
        let attrs = Attrs::default();
        let location = self.current_location();
        let node = Node { op, inputs, outputs: Vec::new(), attrs, blocks: Vec::new(), location, custom: None };
        NodeBuilder { g: self, node, types: None }
    }

    /// A type that holds the values of both: it keeps the sizes on which they agree.
    pub fn widen(&self, a: &Type, b: &Type) -> Type {
        let either = |(&a, &b): (&Extent, &Extent)| if a == b { a } else { self.fresh_size() };
        let shape = match (&a.shape, &b.shape) {
            (Some(a), Some(b)) if a.len() == b.len() => Some(a.iter().zip(b.iter()).map(either).collect()),
            _ => None,
        };
        Type { shape, ranks: a.ranks.or(b.ranks), ..a.clone() }
    }

    /// An `If` over two finished blocks.
    pub fn if_node<'g>(&'g self, condition: Val<'g>, then: Block, otherwise: Block) -> Result<Vec<Val<'g>>> {
        let count = then.outputs.len();
        let other_count = otherwise.outputs.len();
        ensure!(count == other_count, operand, "one branch gives {count} values and the other {other_count}");
        let mut types = Vec::new();
        for (&a, &b) in then.outputs.iter().zip(&otherwise.outputs) {
            let a = self.val(a).ty();
            let b = self.val(b).ty();
            ensure!((a.dtype, a.is_sequence) == (b.dtype, b.is_sequence), operand, "the branches differ in type");
            types.push(self.widen(&a, &b));
        }
        let node = self.node(If, [condition.reshape(&[])]).block("then_branch", then).block("else_branch", otherwise);
        Ok(node.typed(types).emit_all(count))
    }

    /// Moves the nodes of a block that has no inputs into the one being built, and gives its outputs.
    pub fn inline(&self, block: &Block) -> Vec<Val<'_>> {
        self.open_nodes.borrow_mut().extend(&block.nodes);
        block.outputs.iter().map(|&id| self.val(id)).collect()
    }

    /// Computes one of two lists of values. A constant condition needs no `If`.
    pub fn branch<'g>(
        &'g self,
        condition: Val<'g>,
        then: impl FnOnce() -> Result<Vec<Val<'g>>>,
        otherwise: impl FnOnce() -> Result<Vec<Val<'g>>>,
    ) -> Result<Vec<Val<'g>>> {
        match condition.as_int() {
            Some(0) => otherwise(),
            Some(_) => then(),
            None => self.if_node(condition, self.block(&[], then)?, self.block(&[], otherwise)?),
        }
    }

    fn block<'g>(&'g self, inputs: &[Val<'g>], build: impl FnOnce() -> Result<Vec<Val<'g>>>) -> Result<Block> {
        let (nodes, outputs) = self.capture(build);
        let ids = |vals: &[Val]| vals.iter().map(|val| val.id()).collect();
        Ok(Block { inputs: ids(inputs), nodes, outputs: ids(&outputs?) })
    }

    /// A `Loop` that runs at most `count` times and while its condition holds; at least one must be given.
    ///
    /// `body` gets the iteration's number and the carried values, and gives the next condition (or `None` to go on)
    /// and the next values. It is called again until the carried types are stable: a carried value has no known
    /// contents, and keeps only the sizes on which its entry and its next value agree.
    pub fn repeat<'g>(
        &'g self,
        count: Option<Val<'g>>,
        condition: Option<Val<'g>>,
        entries: &[Val<'g>],
        mut body: impl FnMut(Val<'g>, &[Val<'g>]) -> Result<(Option<Val<'g>>, Vec<Val<'g>>)>,
    ) -> Result<Vec<Val<'g>>> {
        let mut types: Vec<Type> = entries.iter().map(|entry| entry.ty()).collect();
        // The sizes that stand for "differs between iterations".
        let mut varying = Vec::new();
        loop {
            let mut inputs = vec![self.input(Type::fixed(DType::I64, &[])), self.input(Type::fixed(DType::Bool, &[]))];
            inputs.extend(types.iter().map(|ty| self.input(ty.clone())));
            let block = self.block(&inputs, || {
                let (go_on, mut next) = body(inputs[0], &inputs[2..])?;
                next.insert(0, go_on.map_or(inputs[1], |go_on| go_on.reshape(&[])));
                Ok(next)
            })?;
            let given = block.outputs.len() - 1;
            ensure!(
                given == types.len(),
                operand,
                "the loop carries {} values, and its body gives {given}",
                types.len()
            );
            let mut is_stable = true;
            for (ty, &next) in types.iter_mut().zip(&block.outputs[1..]) {
                let next = self.val(next).ty();
                let is_same_kind = (ty.dtype, ty.is_sequence) == (next.dtype, next.is_sequence);
                ensure!(is_same_kind, unsupported, "a loop's value changes from {} to {}", ty.dtype, next.dtype);
                let loosened = self.loosen(ty, &next, &mut varying);
                is_stable &= loosened == *ty;
                *ty = loosened;
            }
            if is_stable {
                let after = |&extent: &Extent| if varying.contains(&extent) { self.fresh_size() } else { extent };
                types
                    .iter_mut()
                    .for_each(|ty| ty.shape = ty.shape.as_ref().map(|shape| shape.iter().map(after).collect()));
                let condition = condition.map_or_else(|| self.scalar(DType::Bool, 1.0), |first| first.reshape(&[]));
                let head = [count.map(|count| count.cast(DType::I64).reshape(&[])), Some(condition)];
                let node = self.node(Loop, head.into_iter().chain(entries.iter().copied().map(Some)));
                return Ok(node.block("body", block).typed(types).emit_all(entries.len()));
            }
        }
    }

    fn loosen(&self, carried: &Type, next: &Type, varying: &mut Vec<Extent>) -> Type {
        let mut one = |(&size, &next): (&Extent, &Extent)| {
            if size == next || varying.contains(&size) {
                return size;
            }
            varying.push(self.fresh_size());
            varying[varying.len() - 1]
        };
        let shape = match (&carried.shape, &next.shape) {
            (Some(shape), Some(next)) if shape.len() == next.len() => {
                Some(shape.iter().zip(next.iter()).map(&mut one).collect())
            }
            _ => None,
        };
        Type { shape, ranks: carried.ranks.or(next.ranks), ..carried.clone() }
    }

    fn push_node(&self, mut node: Rc<Node>, types: Vec<Type>) -> Result<Vec<Val<'_>>> {
        limits::within(self.value_count() + types.len(), self.work_limit(), "the number of values")?;
        let id = NodeId(self.nodes.borrow().len() as u32);
        let outputs: Vec<_> = types.into_iter().map(|ty| self.add_value(ty, Source::Node(id))).collect();
        Rc::make_mut(&mut node).outputs = outputs.iter().map(|output| output.id()).collect();
        self.count_new_uses(&node);
        self.nodes.borrow_mut().push(node);
        self.open_nodes.borrow_mut().push(id);
        Ok(outputs)
    }
}

impl<'g> NodeRef<'g> {
    /// Starts a node of the same op and attributes on other inputs.
    pub fn rebuild(&self, inputs: impl IntoIterator<Item = impl Into<Option<Val<'g>>>>) -> NodeBuilder<'g> {
        self.g.node(self.op, inputs).attrs(&self.attrs).in_place_of(self)
    }

    /// Starts the same node on another first input.
    pub fn rebuild_on(&self, first: Val<'g>) -> NodeBuilder<'g> {
        self.rebuild(std::iter::once(Some(first)).chain(self.args().into_iter().skip(1)))
    }
}

impl WithAttrs for NodeBuilder<'_> {
    fn attrs_mut(&mut self) -> &mut Attrs {
        &mut self.node.attrs
    }
}

impl<'g> NodeBuilder<'g> {
    pub fn attrs(mut self, attrs: &Attrs) -> Self {
        self.node.attrs = attrs.clone();
        self
    }

    /// Makes it a node for the same Paddle op as `other`, after which the file names it.
    pub fn in_place_of(mut self, other: &NodeRef) -> Self {
        self.node.location = other.location;
        self
    }

    pub fn block(mut self, name: &'static str, block: Block) -> Self {
        self.node.blocks.push((name, block));
        self
    }

    pub fn custom(mut self, custom: UsersOp) -> Self {
        self.node.custom = Some(Rc::new(custom));
        self
    }

    pub(super) fn custom_like(mut self, custom: &Rc<UsersOp>) -> Self {
        self.node.custom = Some(custom.clone());
        self
    }

    /// States the result types, for a node that has no shape rule. Such a node is never folded.
    pub fn typed(mut self, types: impl Into<Vec<Type>>) -> Self {
        self.types = Some(types.into());
        self
    }

    pub fn emit(self) -> Val<'g> {
        self.emit_all(1)[0]
    }

    pub fn emit_n<const N: usize>(self) -> [Val<'g>; N] {
        let outputs = self.emit_all(N);
        std::array::from_fn(|position| outputs[position])
    }

    /// Always gives `count` values, stand-ins if the node breaks a rule.
    pub fn emit_all(self, count: usize) -> Vec<Val<'g>> {
        let g = self.g;
        self.try_emit(count).unwrap_or_else(|problem| vec![g.fail(problem); count])
    }

    fn try_emit(self, count: usize) -> Result<Vec<Val<'g>>> {
        let NodeBuilder { g, node, types } = self;
        let node = NodeRef { g, node: Rc::new(node) };
        let is_inferred = types.is_none();
        if let Some((name, _)) =
            node.op.facts().operands.required.iter().zip(0..).find(|&(_, at)| node.optional(at).is_none())
        {
            return Err(Problem::operand(format!("{} is missing its operand `{name}`", node.op)));
        }
        let mut types = types.map_or_else(|| shapes::infer(&node), Ok)?;
        if types.len() < count {
            return Err(Problem::operand(format!("{} has {} results, not {count}", node.op, types.len())));
        }
        types.truncate(count);
        types.iter_mut().try_for_each(|ty| shapes::check_type(g, ty))?;
        if node.op == Conv && !g.is_nested() {
            // A convolution fails where its kernel does not fit, so only its batch can be empty.
            types[0].shape.iter().flat_map(|shape| &shape[2..]).for_each(|&size| g.symbols().declare_positive(size));
        }
        let (true, [ty]) = (is_inferred, types.as_slice()) else {
            return g.push_node(node.node, types);
        };
        let contents = contents::infer(&node, ty);
        if let Some(folded) = fold::fold(&node, ty, contents.as_deref()) {
            return Ok(vec![folded]);
        }
        let outputs = g.push_node(node.node, types)?;
        g.value_mut(outputs[0].id()).contents = contents;
        Ok(outputs)
    }
}
