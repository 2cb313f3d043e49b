use super::{Running, User, Value, admin_kubeconfig, json, kubectl};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Instant;

#[derive(Clone, Debug)]
pub struct ProxiedRequest {
    /// The method and the target.
    pub line: String,
    pub token: String,
    pub at: Instant,
}

impl ProxiedRequest {
    pub fn creates_job(&self) -> bool {
        self.line.starts_with("POST") && self.line.contains("/jobs") && !self.line.contains("dryRun")
    }
}

pub enum Action {
    Pass,
    /// Carries the request out, and closes the connection in place of the reply.
    LoseReply,
    Hang,
    /// Breaks an exec connection once this many bytes have gone either way.
    CutAfter(u64),
    Close,
    /// Answers with this status and these further header lines.
    Refuse(u16, &'static str),
    /// Answers 200 with this body.
    Reply(String),
}

type Rule = Box<dyn FnMut(&ProxiedRequest) -> Action + Send>;

struct Link {
    client: TcpStream,
    is_silent: AtomicBool,
    loses_reply: AtomicBool,
    replies_left: AtomicU64,
}

struct Shared {
    rule: Mutex<Rule>,
    upstream: Mutex<Upstream>,
    links: Mutex<Vec<Arc<Link>>>,
    requests: Mutex<Vec<ProxiedRequest>>,
}

/// kubectl, which does the TLS and brings the credentials, whatever kind the cluster uses.
struct Upstream {
    address: String,
    process: Running,
}

impl Upstream {
    fn to(kubeconfig: &str) -> Self {
        // Files need exec, which kubectl rejects by default.
        let flags = ["--kubeconfig", kubeconfig, "--port", "0", "--address", "127.0.0.1", "--reject-paths", "^$"];
        let mut process = Running::start(kubectl().arg("proxy").args(flags));
        Self { address: process.await_stdout("\n").stdout().split_whitespace().last().unwrap().to_owned(), process }
    }
}

/// Stands between Towline and the real API server, on loopback.
pub struct Proxy {
    shared: Arc<Shared>,
    port: u16,
}

impl Drop for Proxy {
    fn drop(&mut self) {
        // The listener's thread keeps the rest.
        self.shared.upstream.lock().unwrap().process.signal(super::Signal::KILL).finish();
    }
}

impl Proxy {
    /// Starts one, and sends the user's requests through it, with short timeouts.
    pub fn in_front_of(user: &mut User) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = Arc::new(Shared {
            rule: Mutex::new(Box::new(|_| Action::Pass)),
            upstream: Mutex::new(Upstream::to(&admin_kubeconfig())),
            links: Mutex::default(),
            requests: Mutex::default(),
        });
        let proxy = Self { shared: shared.clone(), port: listener.local_addr().unwrap().port() };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let address = shared.upstream.lock().unwrap().address.clone();
                let shared = shared.clone();
                std::thread::spawn(move || serve(client, &address, &shared));
            }
        });
        proxy.log_in(user, json!({"token": "first"}));
        user.set("TOWLINE_IDLE_TIMEOUT", "2s").set("TOWLINE_REQUEST_TIMEOUT", "5s");
        proxy
    }

    pub fn log_in(&self, user: &mut User, credentials: Value) {
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "proxied",
            "contexts": [{"name": "proxied", "context": {"cluster": "proxied", "user": "proxied"}}],
            "clusters": [{"name": "proxied", "cluster": {"server": format!("http://127.0.0.1:{}", self.port)}}],
            "users": [{"name": "proxied", "user": credentials}],
        });
        let path = user.write("proxied.kubeconfig", config.to_string());
        user.set("KUBECONFIG", path);
    }

    pub fn rule(&self, rule: impl FnMut(&ProxiedRequest) -> Action + Send + 'static) {
        *self.shared.rule.lock().unwrap() = Box::new(rule);
    }

    /// Has the cluster of this kubeconfig answer at the proxy's address from now on.
    pub fn point_at(&self, kubeconfig: &str) {
        let upstream = Upstream::to(kubeconfig);
        *self.shared.upstream.lock().unwrap() = upstream;
        self.cut();
    }

    /// Breaks every open connection.
    pub fn cut(&self) {
        self.shared.links.lock().unwrap().drain(..).for_each(|link| drop(link.client.shutdown(Shutdown::Both)));
    }

    /// Makes every open connection, idle ones too, swallow all that is sent either way.
    pub fn silence(&self) {
        self.shared.links.lock().unwrap().iter().for_each(|link| link.is_silent.store(true, SeqCst));
    }

    pub fn go_down(&self) {
        self.rule(|_| Action::Close);
        self.cut();
    }

    pub fn come_back(&self) {
        self.rule(|_| Action::Pass);
    }

    /// The requests so far whose first line has `part`.
    pub fn requests(&self, part: &str) -> Vec<ProxiedRequest> {
        self.shared.requests.lock().unwrap().iter().filter(|request| request.line.contains(part)).cloned().collect()
    }
}

fn read_request(source: &mut BufReader<TcpStream>) -> Option<(ProxiedRequest, Vec<u8>)> {
    let lines: Vec<_> = source.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| lines.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let request = ProxiedRequest {
        line: lines.first()?.clone(),
        token: header("authorization: Bearer ").to_owned(),
        at: Instant::now(),
    };
    let kept: String =
        lines.iter().filter(|line| !line.starts_with("authorization")).map(|line| format!("{line}\r\n")).collect();
    let mut body = vec![0; header("content-length: ").parse().unwrap_or(0)];
    source.read_exact(&mut body).ok()?;
    Some((request, [kept.as_bytes(), b"\r\n", &body].concat()))
}

fn serve(client: TcpStream, address: &str, shared: &Shared) -> Option<()> {
    let mut upstream = TcpStream::connect(address).ok()?;
    let mut requests = BufReader::new(client.try_clone().ok()?);
    let link =
        Arc::new(Link { client, is_silent: false.into(), loses_reply: false.into(), replies_left: u64::MAX.into() });
    shared.links.lock().unwrap().push(link.clone());
    let (replies, replying) = (upstream.try_clone().ok()?, link.clone());
    std::thread::spawn(move || relay(replies, &replying));
    while let Some((request, bytes)) = read_request(&mut requests) {
        if link.is_silent.load(SeqCst) {
            continue;
        }
        shared.requests.lock().unwrap().push(request.clone());
        let action = shared.rule.lock().unwrap()(&request);
        let answer = |code, headers, body: String| {
            (&link.client).write_all(
                format!("HTTP/1.1 {code} Injected\r\n{headers}content-length: {}\r\n\r\n{body}", body.len()).as_bytes(),
            )
        };
        link.loses_reply.store(matches!(action, Action::LoseReply), SeqCst);
        let _ = match action {
            Action::Pass | Action::CutAfter(_) if request.line.contains("/exec?") => {
                let limit = if let Action::CutAfter(limit) = action { limit } else { u64::MAX };
                link.replies_left.store(limit, SeqCst);
                upstream.write_all(&bytes).ok()?;
                std::io::copy(&mut requests.take(limit), &mut upstream).ok();
                link.client.shutdown(Shutdown::Both).ok();
                break;
            }
            Action::Pass | Action::LoseReply | Action::CutAfter(_) => upstream.write_all(&bytes),
            Action::Hang => Ok(()),
            Action::Close => link.client.shutdown(Shutdown::Both),
            Action::Refuse(code, headers) => {
                answer(code, headers, json!({"kind": "Status", "code": code, "message": "injected"}).to_string())
            }
            Action::Reply(body) => answer(200, "", body),
        };
    }
    upstream.shutdown(Shutdown::Both).ok()
}

fn relay(mut replies: TcpStream, link: &Link) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = replies.read(&mut buffer) {
        if link.loses_reply.load(SeqCst)
            || link.replies_left.fetch_sub(length as u64, SeqCst) < length as u64
            || (!link.is_silent.load(SeqCst) && (&link.client).write_all(&buffer[..length]).is_err())
        {
            break;
        }
    }
    if !link.is_silent.load(SeqCst) {
        link.client.shutdown(Shutdown::Both).ok();
    }
}
