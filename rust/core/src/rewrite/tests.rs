//! The driver and the verifier.

use super::RuleSet;
use super::rule::{Rule, rules};
use super::testing::*;
use crate::ir::ops::*;
use crate::ir::{Block, Graph, verify};

mod faulty {
    use crate::ir::ops::*;
    use crate::ir::tensor::DType;
    use crate::rewrite::rule::{Planned, Skip, plan, require};

    pub fn subtract_as_sum(sub: Sub) -> Planned {
        plan(move || Ok(sub.a() + -sub.b()))
    }

    pub fn sum_as_difference(add: Add) -> Planned {
        let negation = add.b().made_by::<Neg>().ok_or(Skip("no negation"))?;
        plan(move || Ok(add.a() - negation.x()))
    }

    pub fn drop_abs(abs: Abs) -> Planned {
        plan(move || Ok(abs.x()))
    }

    pub fn build_while_checking(exp: Exp) -> Planned {
        require(exp.x().apply(Abs).is_stored(), "never")?;
        plan(move || Ok(exp.x()))
    }

    pub fn change_the_type(exp: Exp) -> Planned {
        plan(move || Ok(exp.x().cast(DType::F64)))
    }
}

fn at_fixpoint(g: &Graph, mut body: Block, rules: &[Rule<()>]) -> Result<String, String> {
    let outcome = run_to_fixpoint(g, &mut body, &[RuleSet::new(rules, ())]);
    outcome.map(|_| g.print(&body)).map_err(|problems| problems[0].to_string())
}

#[test]
fn two_rules_that_undo_each_other_are_both_named() {
    let g = Graph::new(None, 0);
    let body = built(&g, |g| image(g).apply(Abs) - image(g));
    let error = at_fixpoint(&g, body, rules! { faulty::drop_abs, faulty::subtract_as_sum, faulty::sum_as_difference, })
        .unwrap_err();
    assert!(
        error.starts_with(
            "error[internal]: the rewriting reaches no fixpoint (rules: subtract_as_sum, sum_as_difference)"
        ),
        "{error}"
    );
}

#[test]
fn a_long_chain_of_rewrites_reaches_its_fixpoint() {
    let g = Graph::new(None, 0);
    let body = built(&g, |g| (0..1000).fold(image(g), |x, _| x.apply(Abs)));
    assert_eq!(
        at_fixpoint(&g, body, rules! { faulty::drop_abs, }).unwrap(),
        "graph(%0: float32[1, 4, 8, 8]):\n  return %0\n"
    );
}

#[test]
fn a_check_may_not_edit() {
    let g = Graph::new(None, 0);
    let error =
        at_fixpoint(&g, built(&g, |g| image(g).apply(Exp)), rules! { faulty::build_while_checking, }).unwrap_err();
    assert!(error.contains("a check added to the graph (rules: build_while_checking)"), "{error}");
}

#[test]
fn a_rewrite_may_not_change_a_type() {
    let g = Graph::new(None, 0);
    let error = at_fixpoint(&g, built(&g, |g| image(g).apply(Exp)), rules! { faulty::change_the_type, }).unwrap_err();
    assert!(error.contains("Exp is replaced by values of other types (rules: change_the_type)"), "{error}");
}

#[test]
fn the_verifier_finds_bad_wiring() {
    let g = Graph::new(None, 0);
    let body = built(&g, |g| either(|| vec![image(g).apply(Exp)], || vec![image(g).apply(Log)], g));
    let fault = |change: &dyn Fn(&mut Block)| {
        let mut changed = body.clone();
        change(&mut changed);
        verify::wiring(&g, &changed).err().map(|problem| problem.message.clone())
    };
    let inner = g.node_at(body.nodes[1]).blocks[0].1.outputs[0];
    assert_eq!(fault(&|_| {}), None);
    assert_eq!(fault(&|body| body.nodes.reverse()).unwrap(), "If reads a value that is not made before it");
    assert_eq!(fault(&|body| body.nodes.push(body.nodes[0])).unwrap(), "Less gives a value that another node makes");
    assert_eq!(fault(&|body| body.outputs = vec![inner]).unwrap(), "a block gives a value that it cannot see");
}

#[test]
fn the_verifier_holds_nodes_to_the_table() {
    let g = Graph::new(None, 0);
    let fault = |body: Block| verify::forms(&g, &body).unwrap_err().message.clone();
    assert_eq!(fault(built(&g, |g| g.node(Exp, [image(g)]).axis(1).emit())), "Exp has no attribute `axis`");
    assert_eq!(fault(built(&g, |g| image(g).apply(Softmax))), "Softmax is missing its attribute `axis`");
    assert_eq!(fault(built(&g, |g| image(g).with(Exp, 1.0))), "Exp has too many operands");
}
