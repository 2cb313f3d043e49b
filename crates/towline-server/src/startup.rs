//! Starts a replica, and stops it in good order.

use crate::access::Gate;
use crate::app::App;
use crate::blobs::Blobs;
use crate::config::Config;
use crate::db::{Database, Intake};
use crate::listener::Listener;
use crate::metrics::Metrics;
use crate::vault::{self, Vault};
use crate::{api, private_folder, work};
use std::fs::File;
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use towline::hosting::Host;
use towline::{Error, ErrorKind, Settings};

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

fn unusable(what: impl std::fmt::Display, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Store, format!("{what} cannot be used: {cause}"))
}

fn database_error(cause: sqlx::Error) -> Error {
    unusable("the database", cause)
}

fn private_file(path: &Path) -> std::io::Result<File> {
    File::options().write(true).create(true).truncate(false).mode(0o600).open(path)
}

fn lock_folder(folder: &Path) -> Result<File, Error> {
    let lock = private_folder(folder).and_then(|()| private_file(&folder.join("lock")));
    let lock = lock.map_err(|error| unusable(folder.display(), error))?;
    lock.try_lock().map_err(|_| {
        unusable(folder.display(), "another service has it").with_hint("give each replica a --data-dir of its own")
    })?;
    Ok(lock)
}

async fn open_database(url: Option<&str>, folder: &Path) -> Result<Database, Error> {
    match url {
        Some(url) if url.starts_with("postgres://") || url.starts_with("postgresql://") => {
            Database::postgres(url).await.map_err(database_error)
        }
        // The text is not repeated, since it may hold a password.
        Some(_) => Err(Error::new(ErrorKind::Invalid, "--database takes a URL that starts with postgres://")
            .with_hint("leave it out for SQLite in --data-dir")),
        None => {
            let file = folder.join("service.db");
            private_file(&file).map_err(|error| unusable(file.display(), error))?;
            let database = Database::sqlite(&file).await.map_err(database_error)?;
            // The folder's lock shows that no other replica lives, so its leases need not run out first.
            database.resign(None).await.map_err(database_error)?;
            Ok(database)
        }
    }
}

fn own_key(file: &Path) -> std::io::Result<String> {
    let mut made = private_file(file)?;
    if made.metadata()?.len() == 0 {
        made.write_all(vault::new_key().as_bytes())?;
        made.sync_all()?;
    }
    std::fs::read_to_string(file)
}

async fn open_vault(given: Option<String>, folder: &Path, database: &Database) -> Result<Vault, Error> {
    let file = folder.join("key");
    let key = given.map_or_else(|| own_key(&file), Ok).map_err(|error| unusable(file.display(), error))?;
    let vault = Vault::new(&key).ok_or_else(|| {
        Error::new(ErrorKind::Invalid, "the encryption key is not 32 bytes in base64")
            .with_hint("make one with: openssl rand -base64 32")
    })?;
    let fingerprint = vault.digest("fingerprint");
    if database.agree_on("key", &fingerprint).await.map_err(database_error)? != fingerprint {
        return Err(unusable("the database", "it was set up with another encryption key")
            .with_hint("set TOWLINE_ENCRYPTION_KEY to that key; without it, the first replica made the file `key`"));
    }
    Ok(vault)
}

/// Replicas with log stores of their own would each lack the output that the others stored.
async fn check_log_store(blobs: &Blobs, place: &str, service: &str, database: &Database) -> Result<(), Error> {
    let had_one = database.fact("log-store").await.map_err(database_error)?.is_some();
    let failed = |cause| unusable(format_args!("the log store {place}"), cause);
    if had_one && !blobs.is_marked(service).await.map_err(|error| failed(error.to_string()))? {
        return Err(failed("this database's output is in another one".to_owned()).with_hint(format!(
            "give all replicas the same --log-store, or copy that one here; if it is lost, create services/{service} here"
        )));
    }
    blobs.mark(service).await.map_err(|error| failed(error.to_string()))?;
    database.agree_on("log-store", "marked").await.map(drop).map_err(database_error)
}

/// Finds what the config file asks of clusters or features that are not there.
fn check_config(app: &App) -> Result<(), Error> {
    let queues = &app.config.queues;
    for name in app.config.caps.named_clusters().chain(queues.iter().filter_map(|queue| queue.cluster.as_ref())) {
        app.target(Some(name)).map_err(|problem| Error::new(ErrorKind::Invalid, format!("--config: {problem}")))?;
    }
    queues.iter().try_for_each(|queue| towline::hosting::Queue::check(&queue.url))
}

impl Server {
    /// Opens the stores and the port. The clusters are those of `settings`.
    pub async fn start(options: Options, settings: Settings) -> Result<Self, Error> {
        towline::hosting::choose_tls_provider();
        let config = options.config.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        let listener = Listener::bind(options.listen, options.tls.as_ref(), options.insecure).await?;
        let folder = options.data_dir.or_else(|| Host::default_folder(&settings));
        let folder = folder.and_then(|folder| std::path::absolute(folder).ok());
        let folder = folder.ok_or_else(|| unusable("the home folder", "there is none").with_hint("pass --data-dir"))?;
        let folder_lock = lock_folder(&folder)?;
        let database = open_database(options.database.as_deref(), &folder).await?;
        let vault = open_vault(options.encryption_key, &folder, &database).await?;
        let place = options.log_store.unwrap_or_else(|| folder.join("logs").display().to_string());
        let blobs =
            Blobs::open(&place).await.map_err(|cause| unusable(format_args!("the log store {place}"), cause))?;
        let service = database.agree_on("service", &vault::new_id()).await.map_err(database_error)?;
        check_log_store(&blobs, &place, &service, &database).await?;
        let app = Arc::new(App {
            host: Host::new(settings, &folder.join("work"), service, options.local).await?,
            intake: Intake::start(database.clone(), config.limits.queue_length.into()),
            gate: Gate::new(database.clone(), config.limits.requests_per_second),
            metrics: Metrics::new(),
            replica: vault::new_id(),
            signals: Default::default(),
            config,
            database,
            blobs,
            vault,
        });
        check_config(&app)?;
        app.database.renew(&app.replica, app.config.lease).await.map_err(database_error)?;
        let new_admin_token =
            app.gate.appoint_administrator(options.admin_token.as_deref()).await.map_err(database_error)?;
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
        tokio::join!(stopping, listener.serve(api::router(app.clone()), shutdown.clone()), work::run(app.clone()));
        if let Err(error) = app.database.resign(Some(&app.replica)).await {
            tracing::warn!("the leases were not given up, and will run out: {error}");
        }
        tokio::time::timeout(std::time::Duration::from_secs(5), app.database.close()).await.ok();
    }
}
