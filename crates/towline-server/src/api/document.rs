//! The parts of the OpenAPI document that no single route declares.

use crate::problem::Problem;
use towline_core::option::Shape;
use towline_core::spec::OPTIONS;
use utoipa::openapi::schema::{AdditionalProperties, ArrayBuilder, ObjectBuilder, Schema, Type};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Info, OpenApi, Ref, RefOr, ResponseBuilder};
use utoipa::{PartialSchema, ToSchema};

fn of_type(kind: Type) -> ObjectBuilder {
    ObjectBuilder::new().schema_type(kind)
}

/// The job options, from their one definition.
pub fn job_options() -> RefOr<Schema> {
    let texts = || ArrayBuilder::new().items(of_type(Type::String));
    let options = OPTIONS.iter().map(|(_, _, option)| option);
    let sendable = options.filter(|option| !towline::hosting::READ_BY_THE_CALLER.contains(&option.key().as_str()));
    let start = ObjectBuilder::new()
        .description(Some("The options of `towline run`, each under its flag's name."))
        .additional_properties(Some(AdditionalProperties::FreeForm(false)))
        .property("command", texts().description(Some("The program and its arguments")));
    let object = sendable.fold(start, |object, option| {
        let (key, help) = (option.key(), Some(option.help));
        match option.shape {
            Shape::Text => object.property(key, of_type(Type::String).description(help)),
            Shape::Count => object.property(key, of_type(Type::Integer).minimum(Some(0)).description(help)),
            Shape::Switch => object.property(key, of_type(Type::Boolean).description(help)),
            Shape::List => object.property(key, texts().description(help)),
        }
    });
    object.into()
}

/// Stands for [`towline::JobStatus`] in the document.
pub struct JobDocument;

impl PartialSchema for JobDocument {
    fn schema() -> RefOr<Schema> {
        let texts =
            "id name namespace cluster region kind uid submitter reason message hint createdAt startedAt finishedAt";
        let numbers = "priority position exitCode active succeeded failed completions parallelism";
        let fields = [(texts, Type::String), (numbers, Type::Integer), ("durationSeconds", Type::Number)];
        let fields = fields.iter().flat_map(|(names, kind)| names.split(' ').map(move |name| (name, kind)));
        let list = |kind| ArrayBuilder::new().items(of_type(kind));
        let object = fields
            .fold(ObjectBuilder::new(), |object, (name, kind)| object.property(name, of_type(kind.clone())))
            .description(Some("A job, as `towline show -o json` prints it. Keys with no value are left out."))
            .property("state", of_type(Type::String).enum_values(Some(towline::State::NAMES)))
            .property("labels", of_type(Type::Object))
            .property("images", list(Type::String))
            .property("warnings", list(Type::String))
            .property("history", list(Type::Object))
            .property("attempts", list(Type::Object));
        ["id", "name", "namespace", "kind", "state", "submitter"]
            .into_iter()
            .fold(object, ObjectBuilder::required)
            .into()
    }
}

impl ToSchema for JobDocument {
    fn name() -> std::borrow::Cow<'static, str> {
        "Job".into()
    }
}

/// Adds what holds for every route: the token, and problem documents.
pub fn complete(mut document: OpenApi) -> OpenApi {
    document.info = Info::new("Towline", env!("CARGO_PKG_VERSION"));
    document.security = Some(vec![SecurityRequirement::new("token", Vec::<String>::new())]);
    let components = document.components.get_or_insert_default();
    components.add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    components.schemas.insert(Problem::name().into(), Problem::schema());
    for path in document.paths.paths.values_mut() {
        for operation in [&mut path.get, &mut path.post, &mut path.put, &mut path.delete].into_iter().flatten() {
            for (status, meaning) in [("4XX", "The request is refused"), ("503", "The request may succeed later")] {
                let content = Content::new(Some(Ref::from_schema_name(Problem::name())));
                let response = ResponseBuilder::new().description(meaning).content("application/problem+json", content);
                operation.responses.responses.insert(status.to_owned(), response.into());
            }
        }
    }
    document
}
