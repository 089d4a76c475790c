//! A persistent map from OIDs: a radix tree, as Linux has for its page cache.
//!
//! OIDs are handed out in order, so they are dense, and each five bits of one can index an array. A look-up among a million
//! objects follows four pointers and compares nothing. A change copies the arrays on its path that other maps share.

use std::sync::Arc;

use base::Oid;

const BITS: u32 = 5;
const FANOUT: usize = 1 << BITS;

#[derive(Clone)]
pub(crate) struct OidMap<V> {
    root: Node<V>,
    /// The lowest bit that indexes the root. The tree is only as tall as its largest OID needs.
    shift: u32,
    len: usize,
}

#[derive(Clone)]
enum Node<V> {
    Empty,
    Branch(Arc<[Node<V>; FANOUT]>),
    Leaf(Arc<[Option<V>; FANOUT]>),
}

#[inline]
fn digit(oid: Oid, shift: u32) -> usize {
    (oid.0 >> shift) as usize % FANOUT
}

impl<V> Default for OidMap<V> {
    fn default() -> Self {
        OidMap { root: Node::Empty, shift: 0, len: 0 }
    }
}

impl<V: Clone> OidMap<V> {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn covers(&self, oid: Oid) -> bool {
        oid.0 >> self.shift < FANOUT as u32
    }

    #[inline]
    pub fn get(&self, oid: Oid) -> Option<&V> {
        if !self.covers(oid) {
            return None;
        }
        let (mut node, mut shift) = (&self.root, self.shift);
        loop {
            match node {
                Node::Empty => return None,
                Node::Branch(children) => (node, shift) = (&children[digit(oid, shift)], shift - BITS),
                Node::Leaf(values) => return values[digit(oid, 0)].as_ref(),
            }
        }
    }

    /// The value of an OID, which is the default if it had none.
    pub fn or_default(&mut self, oid: Oid) -> &mut V
    where
        V: Default,
    {
        self.place(oid).get_or_insert_default()
    }

    pub fn insert(&mut self, oid: Oid, value: V) {
        *self.place(oid) = Some(value);
    }

    /// The caller must fill it.
    fn place(&mut self, oid: Oid) -> &mut Option<V> {
        while !self.covers(oid) {
            if !matches!(self.root, Node::Empty) {
                let mut children = [const { Node::Empty }; FANOUT];
                std::mem::swap(&mut children[0], &mut self.root);
                self.root = Node::Branch(Arc::new(children));
            }
            self.shift += BITS;
        }
        let place = self.root.place(oid, self.shift);
        self.len += usize::from(place.is_none());
        place
    }

    pub fn remove(&mut self, oid: Oid) -> Option<V> {
        self.get(oid)?;
        self.len -= 1;
        self.root.remove(oid, self.shift)
    }

    /// In order of OID.
    pub fn values(&self) -> impl Iterator<Item = &V> {
        let mut pending = vec![&self.root];
        let leaves = std::iter::from_fn(move || {
            loop {
                match pending.pop()? {
                    Node::Empty => {}
                    Node::Branch(children) => pending.extend(children.iter().rev()),
                    Node::Leaf(values) => return Some(values),
                }
            }
        });
        leaves.flat_map(|values| values.iter().flatten())
    }
}

impl<V: Clone> Node<V> {
    fn place(&mut self, oid: Oid, shift: u32) -> &mut Option<V> {
        if let Node::Empty = self {
            *self = match shift {
                0 => Node::Leaf(Arc::new([const { None }; FANOUT])),
                _ => Node::Branch(Arc::new([const { Node::Empty }; FANOUT])),
            };
        }
        match self {
            Node::Empty => unreachable!("it was just filled"),
            Node::Branch(children) => Arc::make_mut(children)[digit(oid, shift)].place(oid, shift - BITS),
            Node::Leaf(values) => &mut Arc::make_mut(values)[digit(oid, 0)],
        }
    }

    /// Frees the nodes that this leaves empty.
    fn remove(&mut self, oid: Oid, shift: u32) -> Option<V> {
        let (removed, is_empty) = match self {
            Node::Empty => return None,
            Node::Branch(children) => (
                Arc::make_mut(children)[digit(oid, shift)].remove(oid, shift - BITS),
                children.iter().all(|child| matches!(child, Node::Empty)),
            ),
            Node::Leaf(values) => (Arc::make_mut(values)[digit(oid, 0)].take(), values.iter().all(Option::is_none)),
        };
        if is_empty {
            *self = Node::Empty;
        }
        removed
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_an_ordered_map_and_leaves_its_copies_alone() {
        let (mut map, mut model, mut copies) = (OidMap::default(), BTreeMap::new(), Vec::new());
        for step in 0..20_000u32 {
            // The OIDs grow to the full 32 bits, and the small ones repeat.
            let oid = Oid(step.wrapping_mul(0x9E37_79B9) >> (31 - step % 32.min(1 + step / 100)));
            assert_eq!((map.get(oid), map.len()), (model.get(&oid), model.len()));
            if step % 3 == 0 {
                assert_eq!(map.remove(oid), model.remove(&oid));
            } else {
                map.insert(oid, step);
                model.insert(oid, step);
            }
            if step % 1000 == 0 {
                copies.push((map.clone(), model.clone()));
            }
        }
        for &oid in model.keys() {
            map.remove(oid);
        }
        assert!(matches!(map.root, Node::Empty));
        assert!(copies.iter().all(|(map, model)| map.values().eq(model.values())));
    }
}
