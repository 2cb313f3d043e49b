//! The library keeps the API of the last release: if an item is gone or has changed, this does not compile.

#[macro_use]
mod checks;
#[rustfmt::skip]
mod api;
