//! Starts a replica, and stops it in good order.

use crate::app::metrics::Metrics;
use crate::app::{App, Shares, Signals, WorkerHealth};
use crate::auth::Authenticator;
use crate::config::Config;
use crate::db::QueueWriter;
use crate::http::{self, Listener};
use crate::launch::Backends;
use crate::stores::{database_error, lock_folder, open_crypto, open_database, open_log_store, unusable};
use crate::{crypto, workers};
use std::fs::File;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use towline::internal::{ServiceSettings, SqsQueue};
use towline::{Error, ErrorKind, Settings};

const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// How a replica is started: the flags and variables of `towline serve`.
pub struct Options {
    /// Where to listen.
    pub listen: SocketAddr,
    /// The PEM files of its certificate chain and key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// Whether it may listen beyond loopback without TLS.
    pub insecure: bool,
    /// The file of caps, limits, policy and queues.
    pub config: Option<PathBuf>,
    /// This replica's own folder.
    pub data_dir: Option<PathBuf>,
    /// A PostgreSQL URL, in place of SQLite.
    pub database: Option<String>,
    /// A folder or an S3 URL.
    pub log_store: Option<String>,
    /// The first administrator's token.
    pub admin_token: Option<String>,
    /// 32 bytes in base64.
    pub encryption_key: Option<String>,
    /// The command that supervises a local job, if those are allowed.
    pub local: Option<Vec<PathBuf>>,
}

/// A replica that is ready to serve.
pub struct Server {
    app: Arc<App>,
    listener: Listener,
    new_admin_token: Option<String>,
    _folder_lock: File,
}

/// Finds what the config file asks of clusters or features that are not there.
fn check_config(app: &App) -> Result<(), Error> {
    let queues = &app.config.queues;
    for name in app.config.caps.named_clusters().chain(queues.iter().filter_map(|queue| queue.cluster.as_ref())) {
        app.resolve_target(Some(name))
            .map_err(|problem| Error::new(ErrorKind::Invalid, format!("--config: {problem}")))?;
    }
    for queue in queues {
        SqsQueue::check(&queue.url)?;
    }
    Ok(())
}

impl Server {
    /// Opens the stores and the port. The clusters are those of `settings`.
    pub async fn start(options: Options, settings: Settings) -> Result<Self, Error> {
        towline::internal::choose_tls_provider();
        let config = options.config.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        let listener = Listener::bind(options.listen, options.tls.as_ref(), options.insecure).await?;
        let folder = options.data_dir.or_else(|| ServiceSettings::default_folder(&settings));
        let folder = folder.ok_or_else(|| unusable("the home folder", "there is none").with_hint("pass --data-dir"))?;
        let folder = std::path::absolute(&folder).map_err(|error| unusable(folder.display(), error))?;
        let folder_lock = lock_folder(&folder)?;
        let database = open_database(options.database.as_deref(), &folder).await?;
        let crypto = open_crypto(options.encryption_key, &folder, &database).await?;
        let service_id = database.metadata_or_insert("service", &crypto::new_id()).await.map_err(database_error)?;
        let location = options.log_store.unwrap_or_else(|| folder.join("logs").display().to_string());
        let log_store = open_log_store(&location, &service_id, &database).await?;
        let app = Arc::new(App {
            backends: Backends::new(settings, &folder.join("work"), service_id, options.local).await?,
            queue_writer: QueueWriter::start(database.clone(), config.limits.queue_length.into()),
            auth: Authenticator::new(database.clone(), config.limits.requests_per_second),
            metrics: Metrics::new(),
            replica: crypto::new_id(),
            signals: Signals::default(),
            shares: Shares::new(config.limits.body_size, config.limits.sockets.into()),
            workers: WorkerHealth::default(),
            config,
            database,
            log_store,
            crypto,
        });
        check_config(&app)?;
        app.database.renew_leases(&app.replica, app.config.lease).await.map_err(database_error)?;
        let new_admin_token =
            app.auth.ensure_admin_token(options.admin_token.as_deref()).await.map_err(database_error)?;
        Ok(Self { app, listener, new_admin_token, _folder_lock: folder_lock })
    }

    /// The address that callers use.
    pub fn url(&self) -> String {
        self.listener.url()
    }

    /// The first administrator's token, if it has just been made. It cannot be had again.
    pub fn new_admin_token(&self) -> Option<&str> {
        self.new_admin_token.as_deref()
    }

    /// Serves until `stop` completes. Then it finishes the requests in flight, and hands its jobs over.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let Self { app, listener, .. } = self;
        let shutdown = app.signals.shutdown.clone();
        let stopping = async {
            stop.await;
            tracing::info!("stopping; the jobs go on, and the next replica continues their logs");
            shutdown.cancel();
        };
        let serving = listener.serve(http::router(app.clone()), shutdown.clone());
        tokio::join!(stopping, serving, workers::run(app.clone()));
        if let Err(error) = app.database.release_leases(Some(&app.replica)).await {
            tracing::warn!("the leases were not given up, and will run out: {error}");
        }
        // All that was committed is durable, whether or not the connections close in time.
        tokio::time::timeout(CLOSE_TIMEOUT, app.database.close()).await.ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicUsize, Ordering};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    async fn await_reply(address: &str, path: &str, wanted: &str) {
        loop {
            let mut connection = tokio::net::TcpStream::connect(address).await.unwrap();
            connection.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
            let mut reply = String::new();
            connection.read_to_string(&mut reply).await.unwrap();
            if reply.contains(wanted) {
                return;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    #[tokio::test]
    async fn a_worker_that_panics_is_restarted_and_the_probes_say_so() {
        let folder = tempfile::tempdir().unwrap();
        let options = Options {
            listen: ([127, 0, 0, 1], 0).into(),
            tls: None,
            insecure: false,
            config: None,
            data_dir: Some(folder.path().to_owned()),
            database: None,
            log_store: None,
            admin_token: None,
            encryption_key: None,
            local: None,
        };
        let settings = Settings::builder().set("kubeconfig", folder.path().join("none").display().to_string());
        let server = Server::start(options, settings.load().unwrap()).await.unwrap();
        let (app, address) = (server.app.clone(), server.url().replace("http://", ""));
        tokio::spawn(server.run(std::future::pending()));

        static STARTS: AtomicUsize = AtomicUsize::new(0);
        let panics_once = async |_| {
            assert!(STARTS.fetch_add(1, Ordering::SeqCst) > 0, "the worker has a bug");
            std::future::pending().await
        };
        let observing = async {
            await_reply(&address, "/readyz", "200 OK").await;
            tokio::spawn(workers::supervise(app, "dispatcher", panics_once));
            await_reply(&address, "/readyz", "the dispatcher worker has just been restarted").await;
            await_reply(&address, "/metrics", "towline_worker_panics_total{worker=\"dispatcher\"} 1").await;
            await_reply(&address, "/readyz", "200 OK").await;
            await_reply(&address, "/metrics", "towline_workers_failing 0").await;
        };
        tokio::time::timeout(Duration::from_secs(120), observing).await.unwrap();
        assert_eq!(STARTS.load(Ordering::SeqCst), 2);
    }
}
