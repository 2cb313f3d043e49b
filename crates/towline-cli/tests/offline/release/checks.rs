//! The checks that `api.rs` is written in, and the types of other crates that it names.

pub use futures::Stream;
pub use jiff::Timestamp;
pub use serde::Serialize;
pub use serde::de::DeserializeOwned;
pub use serde_json::Value;
pub use std::borrow::Cow;
pub use std::collections::BTreeMap;
pub use std::fmt::{Debug, Display};
pub use std::hash::Hash;
pub use std::io::{Read, Write};
pub use std::panic::{RefUnwindSafe, UnwindSafe};
pub use std::path::{Path, PathBuf};
pub use std::time::Duration;
pub use tokio::io::{AsyncRead, AsyncWrite};

/// Has the compiler check a function that is never called. `'a` is there for the types that need it.
macro_rules! compiles {
    ($($function:tt)*) => {
        const _: () = {
            #[allow(dead_code, clippy::all)]
            fn check<'a> $($function)*
        };
    };
}

macro_rules! alias {
    ($name:ty = $type:ty) => {
        compiles!((value: *mut $name) -> *mut $type { value });
    };
}

macro_rules! traits {
    ($type:ty: $($bounds:tt)*) => {
        compiles!(() {
            fn implements<'a, T: $($bounds)*>() {}
            implements::<$type>();
        });
    };
}

macro_rules! fields {
    ($owner:ty { $($field:ident: $type:ty),* }) => {
        // A raw pointer, unlike a reference, is not coerced to what the field derefs to.
        $(compiles!((owner: &$owner) -> *const $type { &raw const owner.$field });)*
    };
}

macro_rules! variants {
    ($name:ident { $($variant:ident $(($($type:ty),*))?),* }) => {
        $(compiles!(() -> $(fn($($type),*) ->)? $name { $name::$variant });)*
    };
}

macro_rules! functions {
    ($($owner:ident::$name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {
        $(compiles!(($($argument: $type),*) -> $output { $owner::$name($($argument),*) });)*
    };
}

#[track_caller]
pub fn assert_json_names<T: Serialize>(variants: &[(T, &str)]) {
    for (variant, name) in variants {
        assert_eq!(serde_json::to_value(variant).unwrap(), *name);
    }
}

/// Reading `json` as a `T` and writing it again keeps every key and value.
#[track_caller]
pub fn assert_round_trip<T: Serialize + DeserializeOwned>(json: &str) {
    let released: Value = serde_json::from_str(json).unwrap();
    let written = serde_json::to_value(serde_json::from_str::<T>(json).unwrap()).unwrap();
    for (key, value) in released.as_object().unwrap() {
        let is_kept = crate::support::contains(&written[key], value);
        assert!(is_kept, "{key} of {} was {value}, and is now {}", std::any::type_name::<T>(), written[key]);
    }
}
