//! One saved op on its way into a draft. Its inputs and attributes are taken, and what is left over refuses the op.

use super::harmless::is_harmless;
use super::saved::SavedOp;
use super::values::Values;
use crate::paddle::{Attribute, Id};
use crate::problem::{Problem, Result};

pub struct Call<'s> {
    pub saved: &'s SavedOp,
    inputs: Vec<(&'s str, Vec<Id>)>,
    attributes: Vec<(&'s str, Attribute<'static>)>,
}

fn take<T>(entries: &mut Vec<(&str, T)>, name: &str) -> Option<T> {
    entries.iter().position(|(key, _)| *key == name).map(|position| entries.remove(position).1)
}

impl<'s> Call<'s> {
    pub fn new(values: &mut Values<'s>, saved: &'s SavedOp) -> Result<Self> {
        let mut inputs = Vec::with_capacity(saved.inputs.len());
        for slot in &saved.inputs {
            inputs.push((&*slot.name, slot.variables.iter().map(|name| values.read(name)).collect::<Result<_>>()?));
        }
        let attributes = saved.attributes.iter().map(|(name, value)| (&**name, value.clone())).collect();
        Ok(Call { saved, inputs, attributes })
    }

    pub fn inputs(&self) -> impl Iterator<Item = Id> {
        self.inputs.iter().flat_map(|(_, ids)| ids).copied()
    }

    /// The first value in a slot.
    pub fn input(&self, slot: &str) -> Option<Id> {
        self.inputs.iter().find(|(name, _)| *name == slot)?.1.first().copied()
    }

    pub fn required_input(&self, slot: &str) -> Result<Id> {
        self.input(slot).ok_or_else(|| missing_input(slot))
    }

    pub fn take_input(&mut self, slot: &str) -> Option<Vec<Id>> {
        take(&mut self.inputs, slot)
    }

    pub fn set_input(&mut self, slot: &'s str, id: Id) {
        self.set_list(slot, vec![id]);
    }

    /// All values in a slot.
    pub fn list(&self, slot: &str) -> Vec<Id> {
        self.inputs.iter().find(|(name, _)| *name == slot).map_or(Vec::new(), |(_, ids)| ids.clone())
    }

    pub fn set_list(&mut self, slot: &'s str, ids: Vec<Id>) {
        self.take_input(slot);
        self.inputs.push((slot, ids));
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute<'static>> {
        self.attributes.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    pub fn take_attribute(&mut self, name: &str) -> Option<Attribute<'static>> {
        take(&mut self.attributes, name)
    }

    pub fn set_attribute(&mut self, name: &'s str, value: impl Into<Attribute<'static>>) {
        self.take_attribute(name);
        self.attributes.push((name, value.into()));
    }

    pub fn check_all_taken(&self) -> Result<()> {
        if let Some((slot, _)) = self.inputs.first() {
            return Err(Problem::unsupported(match slot.strip_prefix('@') {
                Some(name) => format!("`{}` cannot be computed at run time", name.trim_end_matches('*')),
                None => format!("the op's input `{slot}` is not converted"),
            }));
        }
        match self.attributes.iter().find(|(name, value)| !is_harmless(name, value)) {
            Some((name, _)) if name.starts_with("fuse") => {
                Err(Problem::unsupported(format!("`{name}` is set: Paddle has optimised this model for one device"))
                    .help("convert the model as it was exported"))
            }
            Some((name, _)) => Err(Problem::attribute(format!("the attribute `{name}` is unknown to p2o"))),
            None => Ok(()),
        }
    }
}

pub fn missing_input(slot: &str) -> Problem {
    Problem::operand(format!("the op lacks its input `{slot}`"))
}
