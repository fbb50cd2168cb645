//! Makes the values that no node computes: constants and weights.

use std::sync::Arc;

use super::arena::Graph;
use super::node::{Source, Type};
use super::val::Val;
use super::weight::Weight;
use crate::ir::limits;
use crate::ir::tensor::{DType, Tensor};
use crate::problem::{Result, ensure};

/// A constant of up to this many elements does not count toward the limit on them all.
pub const TINY: usize = 64;

impl Graph {
    pub fn weight(&self, weight: Weight) -> Val<'_> {
        self.add_value(Type::fixed(weight.dtype(), weight.shape()), Source::Weight(Arc::new(weight)))
    }

    /// Equal constants are one value.
    pub fn constant(&self, tensor: Tensor) -> Val<'_> {
        // Tiny constants are bounded by the number of values.
        let elements = self.constant_elements.get() + (tensor.len() as u64).saturating_sub(TINY as u64);
        let checked = limits::within(elements, limits::CONSTANT_ELEMENTS, "the number of elements in constants")
            .and_then(|_| check_elements(&tensor));
        if let Err(problem) = checked {
            return self.fail(problem);
        }
        self.constant_elements.set(elements);
        if let Some(&id) = self.constants.borrow().get(&tensor) {
            return self.val(id);
        }
        let tensor = Arc::new(tensor);
        let val = self.add_value(Type::fixed(tensor.dtype(), tensor.shape()), Source::Constant(tensor.clone()));
        self.constants.borrow_mut().insert(tensor, val.id());
        val
    }

    /// A constant int64 vector.
    pub fn ints(&self, values: &[i64]) -> Val<'_> {
        self.constant(Tensor::from_ints(DType::I64, &[values.len()], values.iter().copied()))
    }

    /// A constant int64 of rank 0.
    pub fn int(&self, value: i64) -> Val<'_> {
        self.constant(Tensor::from_ints(DType::I64, &[], [value]))
    }

    /// A constant of rank 0.
    pub fn scalar(&self, dtype: DType, value: f64) -> Val<'_> {
        self.constant(Tensor::from_floats(dtype, &[], [value]))
    }

    /// A constant of rank 1.
    pub fn vector(&self, dtype: DType, values: &[f64]) -> Val<'_> {
        self.constant(Tensor::from_floats(dtype, &[values.len()], values.iter().copied()))
    }

    /// A constant whose element at each flat position is computed, if its size is within the limit.
    pub fn generate(&self, dtype: DType, shape: &[i64], element: impl FnMut(usize) -> f64) -> Val<'_> {
        let what = "the number of elements in a generated constant";
        let count = shape.iter().fold(1i64, |count, &size| count.saturating_mul(size.max(1)));
        let sizes = shape.iter().map(|&size| limits::within(size, limits::GENERATED_ELEMENTS, what));
        match limits::within(count, limits::GENERATED_ELEMENTS, what).and_then(|_| sizes.collect::<Result<Vec<_>, _>>())
        {
            Ok(shape) => self.constant(Tensor::from_floats(dtype, &shape, (0..shape.iter().product()).map(element))),
            Err(problem) => self.fail(problem),
        }
    }
}

impl<'g> Val<'g> {
    /// `matmul` of float32 matrices, done while writing if both are stored and the right one is small.
    pub fn stored_product(self, right: Val<'g>) -> Val<'g> {
        let product = self.as_weight().zip(right.as_weight()).and_then(|(left, right)| Weight::product(left, right));
        product.map_or_else(|| self.matmul(right), |product| self.graph().weight(product))
    }
}

fn check_elements(tensor: &Tensor) -> Result<()> {
    limits::within(tensor.shape().len(), limits::RANK, "a constant's rank")?;
    let count = tensor.len();
    let shape = tensor.shape();
    let elements = shape.iter().fold(1usize, |product, &size| product.saturating_mul(size.max(1)));
    limits::within(elements, limits::ELEMENTS, "the number of elements in a constant")?;
    ensure!(count == shape.iter().product::<usize>(), attribute, "{count} values do not fill the shape {shape:?}");
    Ok(())
}
