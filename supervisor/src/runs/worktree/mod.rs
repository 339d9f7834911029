//! `isolation: worktree`: a checkout and a branch of a run's own, and the way back for its work.
//!
//! Only `life`, `requests` and `rescue` know of runs. The rest are plain functions of a checkout, a branch
//! and a base.

mod apply;
mod dependencies;
mod git;
mod life;
mod lock;
mod mirror;
mod packs;
mod refs;
mod removal;
mod replica;
mod repository;
mod requests;
mod rescue;
mod work;

pub use self::dependencies::Loan;
pub use self::git::Git;
pub use self::life::{close, open, replica};
pub use self::replica::{Origin, Parcel, Replica};
pub use self::requests::{apply, apply_for, diff, discard, starting_at};
pub use self::rescue::rescue;
