//! What is known and stored of a run: its record, its transcript and its events.

pub mod history;
pub mod inbox;
pub mod lease;
pub mod lookup;
pub mod recorder;
pub mod set_model;
mod state;

pub use self::state::RunRecord;
