//! `RangePool`. What it asks of the heap is tested in `refusing_heap`.

mod scale;
mod scenarios;
