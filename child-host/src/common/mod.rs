//! Rules about paths, arguments, images and secrets that the supervisor must apply exactly as a child does.

pub mod arguments;
mod failure;
pub mod git;
mod ignore_files;
pub mod images;
mod packages;
mod patterns;
pub(crate) mod protected;
pub(crate) mod reach;
mod secret_files;
pub mod secrets;
mod settings;

pub use failure::{Failure, ONLY_THE_USER};
pub use ignore_files::oversized_ignore_file;
pub(crate) use packages::is_shared_package_file;
pub use patterns::PathPatterns;
pub use protected::changed_since as protected_changes_since;
pub use reach::Reach;
pub use secret_files::SecretFiles;
pub use settings::read_settings;
