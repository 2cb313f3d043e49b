//! The OpenAPI schemas of the core's types, which cannot derive theirs.

use towline_core::option::Property;
use towline_core::option::Shape;
use towline_core::spec::OPTIONS;
use towline_core::status::State;
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{AdditionalProperties, ArrayBuilder, ObjectBuilder, Schema, Type};
use utoipa::{PartialSchema, ToSchema};

fn of_type(kind: Type) -> ObjectBuilder {
    ObjectBuilder::new().schema_type(kind)
}

fn list_of(kind: Type) -> ArrayBuilder {
    ArrayBuilder::new().items(of_type(kind))
}

/// The job options, from their one definition.
pub fn job_options() -> RefOr<Schema> {
    let mut object = ObjectBuilder::new()
        .description(Some("The options of `towline run`, each under its flag's name."))
        .additional_properties(Some(AdditionalProperties::FreeForm(false)))
        .property("command", list_of(Type::String).description(Some("The program and its arguments")));
    for (_, _, option) in OPTIONS {
        let key = option.key();
        if option.has(Property::ReadByCaller) {
            continue;
        }
        let help = Some(option.help);
        object = match option.shape {
            Shape::Text => object.property(key, of_type(Type::String).description(help)),
            Shape::Count => object.property(key, of_type(Type::Integer).minimum(Some(0)).description(help)),
            Shape::Switch => object.property(key, of_type(Type::Boolean).description(help)),
            Shape::List => object.property(key, list_of(Type::String).description(help)),
        };
    }
    object.into()
}

/// Stands for `JobStatus` in the document.
pub struct JobSchema;

impl PartialSchema for JobSchema {
    fn schema() -> RefOr<Schema> {
        let texts =
            "id name namespace cluster region kind uid submitter reason message hint createdAt startedAt finishedAt";
        let integers = "priority position exitCode active succeeded failed completions parallelism";
        let mut object = ObjectBuilder::new()
            .description(Some("A job, as `towline show -o json` prints it. Keys with no value are left out."));
        for (names, kind) in [(texts, Type::String), (integers, Type::Integer), ("durationSeconds", Type::Number)] {
            for name in names.split(' ') {
                object = object.property(name, of_type(kind.clone()));
            }
        }
        object = object
            .property("state", of_type(Type::String).enum_values(Some(State::NAMES)))
            .property("labels", of_type(Type::Object))
            .property("images", list_of(Type::String))
            .property("command", list_of(Type::String))
            .property("heldBy", list_of(Type::String))
            .property("warnings", list_of(Type::String))
            .property("history", list_of(Type::Object))
            .property("attempts", list_of(Type::Object));
        for name in ["id", "name", "namespace", "kind", "state", "submitter"] {
            object = object.required(name);
        }
        object.into()
    }
}

impl ToSchema for JobSchema {
    fn name() -> std::borrow::Cow<'static, str> {
        "Job".into()
    }
}
