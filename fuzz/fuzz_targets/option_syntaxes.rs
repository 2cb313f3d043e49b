//! Any text in any option is refused or rendered, and a generated name is always valid.
#![no_main]

use serde_json::json;
use towline_core::JobOptions;
use towline_core::option::Shape;
use towline_core::render::{self, Context};
use towline_core::spec::OPTIONS;
use towline_core::syntax::{env_file, names, selector::Selector, text};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((choice, bytes)) = input.split_first() else { return };
    let Ok(text) = text::decode(bytes) else { return };
    for (name, _) in env_file::parse(&text).unwrap_or_default() {
        assert!(names::variable(&name).is_ok());
    }
    Selector::parse(&text).map(|selector| selector.matches(&Default::default())).ok();
    let (_, _, option) = &OPTIONS[usize::from(*choice) % OPTIONS.len()];
    let mut fields = json!({"image": "app", "command": [text]});
    fields[option.key()] = match option.shape {
        Shape::Text => json!(text),
        Shape::List => json!([text]),
        Shape::Switch => json!(true),
        Shape::Count => json!(text.parse::<u32>().unwrap_or(1)),
    };
    let spec = serde_json::from_value(fields).expect("each option takes its shape");
    if let Ok(options) = JobOptions::parse(&spec) {
        let name = render::job_name(&options, "seed");
        assert!(names::job_name(&name).is_ok(), "{name}");
        // A refusal is as good as an object: only a panic is a finding.
        render::build(&options, &name, &Context::default()).ok();
    }
});
