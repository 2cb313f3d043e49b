//! `towline serve`. The first signal stops the service in good order, and the second leaves at once.

use crate::console::Console;
use crate::exit::{self, Ending};
use crate::logging;
use crate::session::Session;
use crate::signals::Signals;
use clap::Args;
use std::fmt::Display;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::pin::pin;
use tokio::sync::oneshot;
use towline::{Error, ErrorKind, Settings};
use towline_server::{Options, Server};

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
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8470", value_parser = parse_address)]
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

/// Of a name with several addresses, one for IPv4 is taken.
fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    const EXPECTED: &str = "expected an address and a port, such as localhost:8470 or 0.0.0.0:8470";
    let addresses = text.to_socket_addrs().map_err(|_| EXPECTED)?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or(EXPECTED)
}

impl Serve {
    pub async fn execute(self, session: &Session, signals: &mut Signals) -> Result<Ending, Error> {
        logging::init(if session.global.quiet { tracing::Level::WARN } else { tracing::Level::INFO });
        let options = self.into_options(session);
        let settings = session.global.settings().load()?;
        let (stop, stop_requested) = oneshot::channel();
        let mut serving = pin!(on_all_cores(serve(options, settings, session.console.clone(), stop_requested)));
        tokio::select! {
            served = &mut serving => served?,
            _ = signals.next() => {
                // If nothing listens, the service has ended already, and its result is read next.
                stop.send(()).ok();
                tokio::select! {
                    served = serving => served?,
                    code = signals.next() => return Ok(Ending::Interrupted(code)),
                }
            }
        }
        Ok(Ending::Finished(exit::SUCCESS))
    }

    fn into_options(self, session: &Session) -> Options {
        let runs_local_jobs = session.global.local == Some(true);
        Options {
            listen: self.listen,
            tls: self.tls_cert.zip(self.tls_key),
            insecure: self.insecure,
            config: self.config,
            data_dir: self.data_dir,
            database: self.database.or_else(|| variable("TOWLINE_DATABASE")),
            log_store: self.log_store,
            admin_token: variable("TOWLINE_ADMIN_TOKEN"),
            encryption_key: variable("TOWLINE_ENCRYPTION_KEY"),
            local: if runs_local_jobs { Some(session.supervisor_command()) } else { None },
        }
    }
}

/// A variable that is blank, or is not text, counts as unset.
fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    let value = value.trim();
    if value.is_empty() { None } else { Some(value.to_owned()) }
}

async fn serve(
    options: Options,
    settings: Settings,
    console: Console,
    stop_requested: oneshot::Receiver<()>,
) -> Result<(), Error> {
    let server = Server::start(options, settings).await?;
    if let Some(token) = server.new_admin_token() {
        console.print_line(format!("TOWLINE_TOKEN={token}"));
        console.info("that is the administrator's token, which is not shown again");
        console.flush().await;
    }
    tracing::info!("listening on {}", server.url());
    let shutdown = async {
        // A dropped sender means that the command is leaving, which is as good as a request to stop.
        stop_requested.await.ok();
    };
    server.run(shutdown).await;
    Ok(())
}

/// Runs the service on a runtime of its own. The other commands need one thread, and only this one pays for more.
async fn on_all_cores(service: impl Future<Output = Result<(), Error>> + Send + 'static) -> Result<(), Error> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().map_err(cannot_run)?;
    let task = runtime.spawn(service);
    // A runtime cannot be dropped inside another, and this one is needed until the process ends.
    std::mem::forget(runtime);
    task.await.map_err(cannot_run)?
}

fn cannot_run(cause: impl Display) -> Error {
    Error::new(ErrorKind::Refused, format!("the service cannot run: {cause}"))
}
