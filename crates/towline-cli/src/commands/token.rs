//! `towline token`.

use crate::console::table::Table;
use crate::console::time::age;
use crate::exit;
use crate::session::Session;
use clap::{Args, Subcommand};

use towline::Error;
use towline::internal::{TokenRecord, TokenRequest, Tokens};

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

impl Token {
    pub async fn execute(self, session: &Session) -> Result<i32, Error> {
        let console = &session.console;
        let tokens = Tokens::of(&session.settings()?)?;
        match self.action {
            Action::Create { name, role, mut namespaces } => {
                if let Some(namespace) = &session.global.namespace {
                    namespaces.push(namespace.clone());
                }
                let token = tokens.create(&TokenRequest { name, role: role.parse()?, namespaces }).await?;
                if console.is_structured() {
                    console.print_item(&token);
                } else {
                    console.print_line(&token.token);
                }
            }
            Action::List => {
                let listed = tokens.list().await?;
                if console.is_structured() {
                    console.print_items(&listed);
                } else {
                    console.print(table_of(&listed));
                }
            }
            Action::Revoke { name } => {
                tokens.revoke(&name).await?;
                console.info(format!("revoked the token {name}"));
            }
        }
        Ok(exit::SUCCESS)
    }
}

fn table_of(tokens: &[TokenRecord]) -> String {
    let mut table = Table::with_heading(&["NAME", "ROLE", "NAMESPACES", "STATE", "AGE"]);
    for token in tokens {
        let holder = &token.principal;
        let namespaces = if holder.namespaces.is_empty() { "all".to_owned() } else { holder.namespaces.join(",") };
        let state = if token.revoked_at.is_none() { "valid" } else { "revoked" };
        table.add_row(&[
            holder.name.as_str(),
            &holder.role.to_string(),
            &namespaces,
            state,
            &age(Some(token.created_at)),
        ]);
    }
    table.render()
}
