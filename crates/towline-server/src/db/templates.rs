//! The stored job templates.

use super::database::Database;
use super::statement::{Result, from_json, rows, sql, to_json};
use crate::model::Template;
use std::collections::BTreeMap;

impl Database {
    pub async fn put_template(&self, name: &str, template: &Template) -> Result<()> {
        let text = "INSERT INTO templates VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET body = excluded.body";
        sql!(text, name, to_json(template)?).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn template(&self, name: &str) -> Result<Option<Template>> {
        let row = rows!("SELECT body FROM templates WHERE name = $1", name).fetch_optional(&self.reader).await?;
        row.map(|(body,): (String,)| from_json(&body)).transpose()
    }

    pub async fn templates(&self) -> Result<BTreeMap<String, Template>> {
        let rows: Vec<(String, String)> = rows!("SELECT name, body FROM templates").fetch_all(&self.reader).await?;
        rows.into_iter().map(|(name, body)| Ok((name, from_json(&body)?))).collect()
    }

    /// Says whether there was one.
    pub async fn delete_template(&self, name: &str) -> Result<bool> {
        Ok(sql!("DELETE FROM templates WHERE name = $1", name).execute(&self.writer).await?.rows_affected() == 1)
    }
}
