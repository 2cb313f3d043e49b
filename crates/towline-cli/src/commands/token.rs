//! `towline token`.

use crate::console::table::{self, age, row};
use crate::session::Session;
use clap::{Args, Subcommand};
use serde_json::Value;
use towline::Error;
use towline::hosting::Tokens;

#[derive(Debug, Args)]
pub struct Token {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Make a token, and print it once
    Create {
        /// Whose it is; jobs record this as their submitter
        name: String,
        /// What it may do
        #[arg(long, value_parser = ["read", "submit", "admin"], default_value = "submit")]
        role: String,
        /// The namespaces that it may use (default: that of -n, or else all)
        #[arg(long, value_name = "NAMES", value_delimiter = ',')]
        namespaces: Vec<String>,
    },
    /// List the tokens, without their values
    List,
    /// End a token for good
    Revoke {
        /// Its name
        name: String,
    },
}

fn cells(token: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let namespaces: Vec<_> = token["namespaces"].as_array().into_iter().flatten().map(text).collect();
    let namespaces = if namespaces.is_empty() { "all".to_owned() } else { namespaces.join(",") };
    let state = if token["revokedAt"].is_null() { "valid" } else { "revoked" };
    row([
        &text(&token["name"]),
        &text(&token["role"]),
        &namespaces,
        state,
        &age(text(&token["createdAt"]).parse().ok()),
    ])
}

impl Token {
    pub async fn execute(self, session: &Session) -> Result<(), Error> {
        let tokens = Tokens::of(&session.settings()?)?;
        match self.action {
            Action::Create { name, role, mut namespaces } => {
                namespaces.extend(session.global.namespace.clone());
                let token = tokens.create(&name, &role, &namespaces).await?;
                match session.is_structured() {
                    true => session.print_item(&token),
                    false => session.console.print(format!("{}\n", token["token"].as_str().unwrap_or_default())),
                }
            }
            Action::List if session.is_structured() => {
                tokens.list().await?.iter().for_each(|token| session.print_item(token))
            }
            Action::List => {
                let heading = row(["NAME", "ROLE", "NAMESPACES", "STATE", "AGE"]);
                session
                    .console
                    .print(table::render([heading].into_iter().chain(tokens.list().await?.iter().map(cells))));
            }
            Action::Revoke { name } => {
                tokens.revoke(&name).await?;
                session.console.info(format!("revoked the token {name}"));
            }
        }
        Ok(())
    }
}
