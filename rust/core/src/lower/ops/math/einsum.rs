//! Einstein sums.

use std::rc::Rc;

use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "einsum" => einsum, "at most 26 different axes";
};

#[derive(Clone, Copy, PartialEq)]
enum Label {
    Letter(char),
    /// An axis under `...`, counted from the last of them.
    Unnamed(usize),
}

fn letter_count(term: &str) -> usize {
    term.chars().filter(char::is_ascii_alphabetic).count()
}

/// One label for each axis, where `...` stands for `unnamed` of them.
fn labels(term: &str, unnamed: usize) -> Vec<Label> {
    let letters = |part: &str| part.chars().filter(char::is_ascii_alphabetic).map(Label::Letter).collect::<Vec<_>>();
    match term.split_once("...") {
        Some((before, after)) => {
            [letters(before), (0..unnamed).rev().map(Label::Unnamed).collect(), letters(after)].concat()
        }
        None => letters(term),
    }
}

/// The labels seen so far, with their sizes. Each gets a small letter: runtimes differ on capitals and on `...`.
#[derive(Default)]
struct Axes(Vec<(Label, Extent)>);

impl Axes {
    fn find(&self, label: Label) -> Option<usize> {
        self.0.iter().position(|(known, _)| *known == label)
    }

    fn letter(position: usize) -> Result<char> {
        ('a'..='z').nth(position).ok_or_else(|| Problem::unsupported("the equation has more than 26 different axes"))
    }

    fn add(&mut self, x: Val, label: Label, size: Extent) -> Result<char> {
        let position = self.find(label).unwrap_or(self.0.len());
        if position == self.0.len() {
            self.0.push((label, size));
        }
        // A size of 1 broadcasts, and an unknown size may be 1.
        self.0[position].1 = match (self.0[position].1, size) {
            (a, b) if a == b => a,
            (Extent::Known(1), other) | (other, Extent::Known(1)) => other,
            (Extent::Known(a), Extent::Known(b)) => {
                return Err(Problem::shape(format!("one axis has the sizes {a} and {b}")));
            }
            (known @ Extent::Known(_), _) | (_, known @ Extent::Known(_)) => known,
            _ => x.graph().fresh_size(),
        };
        Axes::letter(position)
    }

    /// Drops the axes of size 1 that another operand widens: ONNX's shape inference takes a label's first size.
    fn without_broadcast<'g>(&self, x: Val<'g>, term: &str) -> (Val<'g>, String) {
        let is_widened = |&(axis, letter): &(i64, char)| {
            let [size, common] = [x.extent(axis).ok(), Some(self.0[letter as usize - 'a' as usize].1)];
            size == Some(Extent::Known(1)) && size != common
        };
        let (dropped, kept): (Vec<_>, Vec<_>) = (0..).zip(term.chars()).partition(is_widened);
        let axes: Vec<i64> = dropped.iter().map(|&(axis, _)| axis).collect();
        (x.squeeze(&axes), kept.iter().map(|&(_, letter)| letter).collect())
    }
}

fn einsum<'g>(op: &Op<'g>) -> Result<[Item<'g>; 3]> {
    let [operands] = op.operands()?;
    let equation = op.attr::<&str>("equation")?;
    let operands = operands.list()?;
    let (terms, result) = equation.split_once("->").ok_or_else(|| Problem::attribute("`equation` has no `->`"))?;
    ensure!(terms.split(',').count() == operands.len(), attribute, "`equation` is not for {} operands", operands.len());

    let mut axes = Axes::default();
    let mut spelled = Vec::new();
    let mut most_unnamed = 0;
    for (term, &x) in terms.split(',').zip(&operands) {
        let shape = x.shape()?;
        let unnamed = shape.len().saturating_sub(letter_count(term));
        let term_labels = labels(term, unnamed);
        ensure!(
            term_labels.len() == shape.len(),
            shape,
            "a term has {} axes, and its operand {}",
            term_labels.len(),
            shape.len()
        );
        let letters = term_labels.into_iter().zip(shape.iter()).map(|(label, &size)| axes.add(x, label, size));
        spelled.push(letters.collect::<Result<String>>()?);
        most_unnamed = most_unnamed.max(unnamed);
    }
    let kept: Option<Vec<usize>> = labels(result, most_unnamed).into_iter().map(|label| axes.find(label)).collect();
    let kept = kept.ok_or_else(|| Problem::attribute("the result of `equation` has an axis that no operand has"))?;
    let result = kept.iter().map(|&position| Axes::letter(position)).collect::<Result<String>>()?;

    let shape: Vec<Extent> = kept.iter().map(|&position| axes.0[position].1).collect();
    let narrowed = operands.iter().zip(&spelled).map(|(&x, term)| axes.without_broadcast(x, term));
    let (inputs, terms): (Vec<_>, Vec<_>) = narrowed.unzip();
    let node = op.g.node(Einsum, inputs).equation(format!("{}->{result}", terms.join(",")));
    let sum = node.typed([Type::tensor(operands[0].dtype(), shape)]).emit();
    // The other two results are caches, which only the derivative reads. Lists keep them from counting as inner values.
    let caches: Rc<[Item]> = operands.iter().map(|&operand| vec![operand].into()).collect();
    Ok([sum.into(), Item::List(caches.clone()), Item::List(caches)])
}
