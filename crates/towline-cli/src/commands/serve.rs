//! `towline serve`.

use crate::session::Session;
use crate::signals::Signals;
use clap::Args;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use towline::{Error, ErrorKind};
use towline_server::{Options, Server};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Debug, Args)]
#[command(after_help = "Variables:
  TOWLINE_ADMIN_TOKEN
      The first administrator's token; without it, one is made and printed once
  TOWLINE_ENCRYPTION_KEY
      32 bytes in base64, the same for all replicas (default: in --data-dir)
  TOWLINE_DATABASE
      --database, kept out of the process list")]
pub struct Serve {
    /// The address and port; port 0 takes any that is free
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8470", value_parser = address)]
    listen: SocketAddr,
    /// The certificate chain, as PEM
    #[arg(long, value_name = "PATH", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, value_name = "PATH", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Listen beyond loopback without TLS
    #[arg(long)]
    insecure: bool,
    /// The file of caps, limits, policy and SQS queues
    #[arg(long, value_name = "PATH")]
    config: Option<PathBuf>,
    /// This replica's own folder (default: `service` in the state folder)
    #[arg(long, value_name = "PATH")]
    data_dir: Option<PathBuf>,
    /// A postgres:// URL that replicas share (default: SQLite in the data folder)
    #[arg(long, value_name = "URL")]
    database: Option<String>,
    /// A folder or s3://BUCKET/PREFIX for output and files (default: `logs` in the data folder)
    #[arg(long, value_name = "PLACE")]
    log_store: Option<String>,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let found = text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.ok_or("expected an address and a port, such as localhost:8470 or 0.0.0.0:8470")
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Serve {
    /// Gives the exit code; as an error if a second signal asks to leave at once.
    pub async fn execute(self, session: &Session, signals: &mut Signals) -> Result<i32, i32> {
        let (stop, stopped) = tokio::sync::oneshot::channel();
        let mut serving = std::pin::pin!(self.serve(session, stopped));
        let served = tokio::select! {
            served = &mut serving => served,
            _ = signals.next() => {
                stop.send(()).ok();
                tokio::select! {
                    served = serving => served,
                    code = signals.next() => return Err(code),
                }
            }
        };
        Ok(served.map_or_else(|error| (session.console.error(&error), crate::exit::plain(&error)).1, |()| 0))
    }

    async fn serve(self, session: &Session, stopped: tokio::sync::oneshot::Receiver<()>) -> Result<(), Error> {
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        let level = if session.global.quiet { tracing::Level::WARN } else { tracing::Level::INFO };
        let own = Targets::new().with_target("towline", level);
        tracing_subscriber::registry().with(lines.log_internal_errors(false)).with(own).try_init().ok();
        let supervisor = [&session.itself[..], &["supervise".into()]].concat();
        let options = Options {
            listen: self.listen,
            tls: self.tls_cert.zip(self.tls_key),
            insecure: self.insecure,
            config: self.config,
            data_dir: self.data_dir,
            database: self.database.or_else(|| variable("TOWLINE_DATABASE")),
            log_store: self.log_store,
            admin_token: variable("TOWLINE_ADMIN_TOKEN"),
            encryption_key: variable("TOWLINE_ENCRYPTION_KEY"),
            local: (session.global.local == Some(true)).then_some(supervisor),
        };
        let (settings, console) = (session.flags().load()?, session.console.clone());
        let serving = async move {
            let server = Server::start(options, settings).await?;
            if let Some(token) = server.new_admin_token() {
                console.print(format!("TOWLINE_TOKEN={token}\n"));
                console.info("that is the administrator's token, which is not shown again");
                console.flush().await;
            }
            tracing::info!("listening on {}", server.url());
            server.run(async { drop(stopped.await) }).await;
            Ok(())
        };
        // The other commands run on one thread, and only this one pays for more.
        let failed = |error: String| Error::new(ErrorKind::Refused, format!("the service cannot run: {error}"));
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build();
        let runtime = runtime.map_err(|error| failed(error.to_string()))?;
        let task = runtime.spawn(serving);
        // A runtime cannot be dropped inside another, and this one is needed until the process ends.
        std::mem::forget(runtime);
        task.await.map_err(|error| failed(error.to_string()))?
    }
}
