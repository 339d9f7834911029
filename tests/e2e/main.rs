//! brood as its users meet it: the real binary, with real processes, sockets and files.
#![allow(clippy::unwrap_used)]

mod cli;
mod confinement;
mod delegation;
mod harness;
mod socket;
mod stopping;
mod tools;
