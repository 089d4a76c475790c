//! A driver for TPC-C, after revision 5.11 of its specification, with no keying or think time.

mod consistency;
mod load;
mod random;
mod terminal;

pub use consistency::check;
pub use load::load;
pub use terminal::Terminal;

const ITEMS: u32 = 100_000;
const DISTRICTS: u32 = 10;
/// In each district. Each has one order to begin with.
const CUSTOMERS: u32 = 3000;
/// The orders from here on are not delivered to begin with.
const FIRST_NEW_ORDER: u32 = 2101;
