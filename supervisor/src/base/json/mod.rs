//! JSON from outside brood: its size, its half characters, its schemas and its mistaken types.

pub mod coercion;
pub mod schemas;
pub mod shape;
pub mod surrogates;
