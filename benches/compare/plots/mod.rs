//! The manual's plots.

pub mod fullness;
pub mod growth;
pub mod kept_frames;
mod svg;
