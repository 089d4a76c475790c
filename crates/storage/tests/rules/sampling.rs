//! The sizes and samples that the planner is given.

use std::collections::BTreeSet;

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

#[test]
fn a_sample_is_even_and_changes_only_as_far_as_its_table_does() {
    Machine::new(1).run(|_, engine| {
        let (mut txn, table) = create_table(engine, true, 1000)?;
        let before = BTreeSet::from_iter(table.sample_ids(100)?);
        let in_first_half = before.iter().filter(|id| id.0 <= 500).count();
        assert!(before.len() == 100 && (45..=55).contains(&in_first_half), "{before:?}");
        // On the way the table passes a power of two.
        (0..700).try_for_each(|_| insert(&mut txn, &table, 0).map(drop))?;
        let (old, new): (Vec<_>, Vec<_>) = table.sample_ids(100)?.into_iter().partition(|id| id.0 <= 1000);
        assert!(old.iter().all(|id| before.contains(id)) && (36..=46).contains(&new.len()), "{old:?} {new:?}");
        Ok(())
    });
}

#[test]
fn a_table_that_has_lost_most_rows_is_still_sampled() {
    Machine::new(1).run(|_, engine| {
        let (mut txn, table) = create_table(engine, true, 0)?;
        for id in 1..=800 {
            txn.insert_as(&table, base::RowId(id * 1000), &[0; 500])?;
        }
        let ids = table.sample_ids(50)?;
        let in_first_half = ids.iter().filter(|id| id.0 <= 400_000).count();
        assert!(ids.len() == 50 && (18..=32).contains(&in_first_half), "{ids:?}");
        assert_eq!(ids, table.sample_ids(50)?);
        Ok(())
    });
}
