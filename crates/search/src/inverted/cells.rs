//! Ranges and networks in an ordered index, by hierarchical cells.
//!
//! Each is a *span* of a line of integers. Its one token is its *level*, which bounds its length, and then its start. A span
//! of level `n` is shorter than `4^n`, so one that overlaps `[a, b]` starts between `a - 4^n` and `b`. A search is therefore
//! one range of keys for each level, and most levels are empty.
//!
//! Containment, equality and adjacency all imply overlap, if every bound is taken as inclusive. To lie on one side of a
//! range is to overlap the line on that side.

use types::network::Inet;
use types::{Order, Value};

use super::{InvertedColumn, TokenQuery, key_form, with_prefix};

const BITS_PER_LEVEL: u32 = 2;
/// A bound's place on the line is so many bytes of its key form, which keeps the order of the bounds but may make some equal.
const BOUND_BYTES: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Span {
    /// The width of the line. Spans on different lines never overlap.
    bytes: usize,
    first: u128,
    last: u128,
}

impl Span {
    pub fn of_network(value: &Value) -> Span {
        let network = Inet::unpack(value.as_bytes()).network();
        Span {
            bytes: usize::from(network.width / 8),
            first: network.address,
            last: network.address | network.host_mask(),
        }
    }

    /// Of a range, a multirange or one element, whose bounds have this order. `None` if it is empty.
    pub fn of_range(order: Order, value: &Value) -> Option<Span> {
        let (first, last) = match value {
            Value::Range(range) => range.bounds.as_ref().map(|[lower, upper]| (&lower.value, &upper.value))?,
            Value::Array(ranges) => {
                let (first, last) = (Span::of_range(order, ranges.items.first()?)?, ranges.items.last()?);
                return Some(Span { last: Span::of_range(order, last)?.last, ..first });
            }
            element => (element, element),
        };
        let place = |bound: &Value, if_unbounded: u64| {
            if bound.is_null() {
                return if_unbounded.into();
            }
            let mut key = key_form(order, bound);
            key.resize(BOUND_BYTES, 0);
            key.iter().fold(0, |place, &byte| place << 8 | u128::from(byte))
        };
        Some(Span { bytes: BOUND_BYTES, first: place(first, 0), last: place(last, u64::MAX) })
    }

    fn token_at(self, level: u32, start: u128) -> Vec<u8> {
        [&[self.bytes as u8, level as u8], &start.to_be_bytes()[size_of::<u128>() - self.bytes..]].concat()
    }

    /// The token of a span. An empty range has the empty token.
    pub fn token(span: Option<Span>) -> Vec<u8> {
        let Some(span) = span else { return Vec::new() };
        let length_bits = u128::BITS - (span.last - span.first).leading_zeros();
        span.token_at(length_bits.div_ceil(BITS_PER_LEVEL), span.first)
    }

    /// The tokens of all the spans that may overlap it.
    pub fn overlapping(self, column: InvertedColumn) -> TokenQuery {
        let keys_of = |level: u32| {
            let longest = u128::MAX.unbounded_shr(u128::BITS - level * BITS_PER_LEVEL);
            [self.first.saturating_sub(longest), self.last].map(|start| column.key_prefix(&self.token_at(level, start)))
        };
        TokenQuery::Ranges((0..=self.bytes as u32 * 8 / BITS_PER_LEVEL).map(keys_of).collect())
    }
}

/// For `range operator operand`.
pub(super) fn range_query(column: InvertedColumn, order: Order, operator: &str, operand: &Value) -> TokenQuery {
    let overlapped = |span: Span| match operator {
        "<<" => Span { first: 0, last: span.first, ..span },
        "&<" => Span { first: 0, ..span },
        ">>" => Span { first: span.last, last: u64::MAX.into(), ..span },
        "&>" => Span { last: u64::MAX.into(), ..span },
        _ => span,
    };
    let overlapping = Span::of_range(order, operand).map(|span| overlapped(span).overlapping(column));
    match operator {
        // An empty range is within every other.
        "@>" => overlapping.unwrap_or(TokenQuery::FullScan),
        "<@" | "=" => TokenQuery::AtLeast(1, overlapping.into_iter().chain([with_prefix(column.key(&[]))]).collect()),
        _ => overlapping.unwrap_or(TokenQuery::AtLeast(1, Vec::new())),
    }
}
