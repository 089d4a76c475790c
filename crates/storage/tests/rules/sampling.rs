//! The sizes and samples that the planner is given.

use crate::harness::*;

#[test]
fn a_table_of_one_leaf_is_sampled_whole() {
    Machine::new(1).run(|_, engine| {
        let (_, table) = create_table(engine, true, 7)?;
        assert_eq!((table.estimate_entries()?, table.sample(7)?.len()), (7, 7));
        Ok(())
    });
}

#[test]
fn a_larger_table_is_estimated_and_sampled_across_its_leaves() {
    Machine::new(1).run(|_, engine| {
        // Eight rows fill a leaf, so every descent gives the same estimate.
        let (_, table) = create_table(engine, true, 160)?;
        assert_eq!(table.estimate_entries()?, 160);
        assert_eq!(table.sample(2000)?.len(), 160, "every row can be drawn");
        Ok(())
    });
}
