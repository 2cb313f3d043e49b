//! The parts of the OpenAPI document that no single route declares.

use towline::internal::ProblemDocument;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Info, OpenApi, Ref, ResponseBuilder};
use utoipa::{PartialSchema, ToSchema};

/// Adds what holds for every route: the token, and problem documents.
pub fn complete(mut document: OpenApi) -> OpenApi {
    document.info = Info::new("Towline", env!("CARGO_PKG_VERSION"));
    document.security = Some(vec![SecurityRequirement::new("token", Vec::<String>::new())]);
    let components = document.components.get_or_insert_default();
    components.add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    components.schemas.insert(ProblemDocument::name().into(), ProblemDocument::schema());
    for path in document.paths.paths.values_mut() {
        for operation in [&mut path.get, &mut path.post, &mut path.put, &mut path.delete].into_iter().flatten() {
            for (status, meaning) in [("4XX", "The request is refused"), ("503", "The request may succeed later")] {
                let content = Content::new(Some(Ref::from_schema_name(ProblemDocument::name())));
                let response = ResponseBuilder::new().description(meaning).content("application/problem+json", content);
                operation.responses.responses.insert(status.to_owned(), response.into());
            }
        }
    }
    document
}
