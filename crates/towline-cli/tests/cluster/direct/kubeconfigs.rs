//! Kubeconfigs, certificates, tokens and proxies: Towline takes what kubectl takes, and refuses what it refuses.

use crate::support::*;

const SERVER: &str = "subjectAltName=IP:127.0.0.1";
const AUTHORITY: &str = "basicConstraints=critical,CA:TRUE";
const NO_AUTHORITY: &str = "basicConstraints=CA:FALSE";

/// A user with a token of their own, whatever credentials the cluster's kubeconfig has.
struct Trial {
    ns: Namespace,
    /// The real server, with its `certificate-authority-data`.
    cluster: Value,
    token: String,
    /// The address of a proxy that hangs up on everybody.
    broken_proxy: String,
}

fn with(base: &Value, changes: Value) -> Value {
    let mut fields = base.as_object().unwrap().clone();
    fields.extend(changes.as_object().unwrap().clone());
    fields.into()
}

impl Trial {
    fn new() -> Self {
        let mut ns = Namespace::new();
        ns.restrict(&["list,get jobs,pods"]);
        let limited: Value = serde_json::from_str(&ns.read("limited.kubeconfig")).unwrap();
        let path = ns.path("tried.kubeconfig");
        ns.set("KUBECONFIG", path);
        let token = limited["users"][0]["user"]["token"].as_str().unwrap().to_owned();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let broken_proxy = listener.local_addr().unwrap().to_string();
        std::thread::spawn(move || {
            for connection in listener.incoming() {
                drop(connection);
            }
        });
        Self { ns, cluster: limited["clusters"][0]["cluster"].clone(), token, broken_proxy }
    }

    fn user(&self) -> Value {
        json!({"token": self.token})
    }

    fn server(&self) -> &str {
        self.cluster["server"].as_str().unwrap()
    }

    fn write(&self, cluster: &Value, user: &Value) {
        let unused = with(&self.cluster, json!({"proxy-url": format!("http://{}", self.broken_proxy)}));
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "tried",
            "contexts": [{"name": "tried", "context": {"cluster": "tried", "user": "tried"}}],
            "clusters": [{"name": "unused", "cluster": unused}, {"name": "tried", "cluster": cluster}],
            "users": [{"name": "tried", "user": user}],
        });
        self.ns.write("tried.kubeconfig", config.to_string());
    }

    fn kubectl(&self) -> Ended {
        self.ns.shell(&format!("kubectl get --raw /apis/batch/v1/namespaces/{}/jobs", self.ns.name))
    }

    #[track_caller]
    fn both_take(&self, cluster: &Value, user: &Value) {
        self.write(cluster, user);
        self.kubectl().exits(0);
        self.ns.towline("list").exits(0);
    }

    #[track_caller]
    fn both_refuse(&self, cluster: &Value, user: &Value, cause: &str) {
        self.write(cluster, user);
        self.kubectl().exits(1);
        self.ns.towline("list").exits(1).says(cause).never_says("VPN").never_says(&self.token);
    }

    /// Makes NAME.key and NAME.crt. With no extensions the certificate is of version 1.
    fn certify(&self, name: &str, signer: &str, days: u32, extensions: &[&str]) {
        self.ns.write("extensions", extensions.join("\n"));
        let signing =
            if signer == name { format!("-key {name}.key") } else { format!("-CA {signer}.crt -CAkey {signer}.key") };
        let extensions = if extensions.is_empty() { "" } else { "-extfile extensions" };
        let script = format!(
            "openssl ecparam -name prime256v1 -genkey -out {name}.key && openssl req -new -key {name}.key -subj /CN={name} |
             openssl x509 -req {signing} -days {days} {extensions} -out {name}.crt"
        );
        self.ns.shell(&script).exits(0);
        let made = jiff::Timestamp::now().as_second();
        wait_until("a certificate of no days has expired", || days > 0 || jiff::Timestamp::now().as_second() > made);
    }

    /// Starts a TLS front that presents `chain`, and gives the cluster entry that trusts `trusted` for it.
    fn front(&self, chain: &[&str], trusted: &str, client_authority: Option<&str>) -> (Running, Value) {
        let certificates: String = chain.iter().map(|name| self.ns.read(&format!("{name}.crt"))).collect();
        let mut command = std::process::Command::new("python3");
        command.arg(in_repository("crates/towline-cli/tests/support/tls_front.py")).arg(self.server());
        command.arg(self.ns.write("chain.crt", certificates)).arg(self.ns.path(&format!("{}.key", chain[0])));
        command.args(client_authority.map(|name| self.ns.path(&format!("{name}.crt"))));
        let mut front = Running::start(&mut command);
        let server = format!("https://127.0.0.1:{}", front.await_stdout("\n").stdout().trim());
        (front, json!({"server": server, "certificate-authority": format!("{trusted}.crt")}))
    }

    #[track_caller]
    fn both_trust(&self, chain: &[&str], trusted: &str) {
        let (_front, cluster) = self.front(chain, trusted, None);
        self.both_take(&cluster, &self.user());
    }

    #[track_caller]
    fn both_distrust(&self, chain: &[&str], trusted: &str, cause: &str) {
        let (_front, cluster) = self.front(chain, trusted, None);
        self.both_refuse(&cluster, &self.user(), cause);
    }
}

#[test]
fn a_server_is_trusted_by_its_own_certificate_or_by_any_of_its_chain() {
    let trial = Trial::new();
    trial.certify("root", "root", 1, &[AUTHORITY]);
    trial.certify("middle", "root", 1, &[AUTHORITY]);
    trial.certify("server", "middle", 1, &[SERVER, NO_AUTHORITY]);
    for trusted in ["root", "middle", "server"] {
        trial.both_trust(&["server", "middle"], trusted);
    }
    trial.certify("alone", "alone", 1, &[SERVER, AUTHORITY]);
    trial.both_trust(&["alone"], "alone");
    trial.certify("marked", "root", 1, &[SERVER, AUTHORITY]);
    trial.both_trust(&["marked"], "root");
    trial.certify("old", "old", 0, &[AUTHORITY]);
    let damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    trial.ns.write("bundle.crt", format!("# ours\n{}{damaged}{}", trial.ns.read("old.crt"), trial.ns.read("root.crt")));
    trial.both_trust(&["server", "middle"], "bundle");
}

#[test]
fn a_listed_certificate_must_still_be_current_and_meant_for_this_server() {
    let trial = Trial::new();
    trial.certify("expired", "expired", 0, &[SERVER, AUTHORITY]);
    trial.both_distrust(&["expired"], "expired", "it expired at");
    trial.certify("client", "client", 1, &[SERVER, AUTHORITY, "extendedKeyUsage=clientAuth"]);
    trial.both_distrust(&["client"], "client", "not meant for servers");
    trial.certify("named", "named", 1, &["subjectAltName=DNS:api.example", AUTHORITY]);
    let (_front, cluster) = trial.front(&["named"], "named", None);
    trial.both_refuse(&cluster, &trial.user(), "not valid for name");
    trial.both_take(&with(&cluster, json!({"tls-server-name": "api.example"})), &trial.user());
}

#[test]
fn an_authority_that_has_expired_or_may_not_sign_vouches_for_nobody() {
    let trial = Trial::new();
    for (days, extensions, cause) in [
        (0, vec![AUTHORITY], "its authority expired at"),
        (1, vec![SERVER, NO_AUTHORITY], "not allowed to sign"),
        (1, vec![AUTHORITY, "keyUsage=digitalSignature"], "not allowed to sign"),
        (1, vec![AUTHORITY, "extendedKeyUsage=clientAuth"], "its authority is not meant for servers"),
        (1, vec![AUTHORITY, "1.2.3.4=critical,ASN1:NULL"], "critical extension"),
    ] {
        trial.certify("root", "root", days, &extensions);
        trial.certify("server", "root", 1, &[SERVER, NO_AUTHORITY]);
        trial.both_distrust(&["server"], "root", cause);
    }
}

#[test]
fn a_chain_must_keep_the_limits_of_its_authorities() {
    let trial = Trial::new();
    for (root, middle) in [
        (vec!["basicConstraints=critical,CA:TRUE,pathlen:0"], vec![AUTHORITY]),
        (vec![AUTHORITY], vec![AUTHORITY, "keyUsage=digitalSignature"]),
    ] {
        trial.certify("root", "root", 1, &root);
        trial.certify("middle", "root", 1, &middle);
        trial.certify("server", "middle", 1, &[SERVER, NO_AUTHORITY]);
        trial.both_distrust(&["server", "middle"], "root", "cannot be trusted");
    }
    trial.certify("root", "root", 1, &[AUTHORITY, "nameConstraints=critical,permitted;IP:10.0.0.0/255.0.0.0"]);
    for marking in [NO_AUTHORITY, AUTHORITY] {
        trial.certify("server", "root", 1, &[SERVER, marking]);
        trial.both_distrust(&["server"], "root", "cannot be trusted");
    }
}

#[test]
fn another_authority_of_the_same_name_is_not_trusted() {
    let trial = Trial::new();
    trial.certify("root", "root", 1, &[AUTHORITY]);
    trial.certify("plain", "root", 1, &[SERVER, NO_AUTHORITY]);
    trial.certify("marked", "root", 1, &[SERVER, AUTHORITY]);
    trial.certify("root", "root", 1, &[AUTHORITY]);
    for server in ["plain", "marked"] {
        trial.both_distrust(&[server], "root", "no trusted authority has signed it");
    }
    let bare = json!({"server": trial.server()});
    trial.both_refuse(&bare, &trial.user(), "no trusted authority has signed it");
    let insecure = json!({"insecure-skip-tls-verify": true});
    trial.both_take(&with(&bare, insecure.clone()), &trial.user());
    trial.both_refuse(&with(&trial.cluster, insecure), &trial.user(), "insecure-skip-tls-verify");
}

#[test]
fn a_client_certificate_may_be_of_version_1_and_must_have_its_own_key() {
    let trial = Trial::new();
    trial.certify("root", "root", 1, &[AUTHORITY]);
    trial.certify("server", "root", 1, &[SERVER, NO_AUTHORITY]);
    trial.certify("ana", "root", 1, &[]);
    // From version 3.2 on, OpenSSL has to be asked for version 1.
    let version_1 = "openssl req -newkey rsa:2048 -nodes -keyout bob.key -subj /CN=bob -out bob.csr &&
        { openssl req -x509v1 -in bob.csr -CA root.crt -CAkey root.key -out bob.crt ||
          openssl x509 -req -in bob.csr -CA root.crt -CAkey root.key -out bob.crt; } && openssl x509 -text -in bob.crt";
    trial.ns.shell(version_1).exits(0).prints_part("Version: 1 ");
    let (_front, cluster) = trial.front(&["server"], "root", Some("root"));
    let user = |certificate: &str, key: &str| {
        with(&trial.user(), json!({"client-certificate": certificate, "client-key": key}))
    };
    trial.both_take(&cluster, &user("ana.crt", "ana.key"));
    trial.both_take(&cluster, &user("bob.crt", "bob.key"));
    trial.both_refuse(&cluster, &user("ana.crt", "server.key"), "client-key is not the key of client-certificate");
    trial.both_refuse(&cluster, &user("ana.crt", ""), "needs a client-key");
    trial.both_refuse(&cluster, &user("absent.crt", "ana.key"), "absent.crt");
    trial.write(&cluster, &trial.user());
    trial.kubectl().exits(1);
    trial.ns.towline("list").exits(1);
}

#[test]
fn a_plugin_may_give_a_client_certificate() {
    let trial = Trial::new();
    trial.certify("root", "root", 1, &[AUTHORITY]);
    trial.certify("server", "root", 1, &[SERVER, NO_AUTHORITY]);
    trial.certify("ana", "root", 1, &[NO_AUTHORITY]);
    let version = "client.authentication.k8s.io/v1";
    let status = json!({"clientCertificateData": trial.ns.read("ana.crt"), "clientKeyData": trial.ns.read("ana.key")});
    trial
        .ns
        .write("login.json", json!({"apiVersion": version, "kind": "ExecCredential", "status": status}).to_string());
    let plugin = json!({"apiVersion": version, "command": "cat", "args": ["login.json"], "interactiveMode": "Never"});
    let (_front, cluster) = trial.front(&["server"], "root", Some("root"));
    // The front lets only this certificate through, and the API server behind it sees no user.
    trial.write(&cluster, &json!({"exec": plugin}));
    trial.kubectl().exits(1).says("system:anonymous");
    trial.ns.towline("list").exits(1).says("system:anonymous");
}

#[test]
fn tokens_are_read_as_kubectl_reads_them() {
    let trial = Trial::new();
    let cluster = &trial.cluster;
    trial.ns.write("token", format!("{}\n", trial.token));
    trial.both_take(cluster, &json!({"tokenFile": "token"}));
    trial.both_take(cluster, &json!({"tokenFile": "token", "token": "stale"}));
    trial.both_refuse(cluster, &json!({"tokenFile": "absent"}), "absent");
    trial.both_refuse(cluster, &json!({"token": "two\nlines"}), "line break");
    trial.both_refuse(cluster, &with(&trial.user(), json!({"username": "ana", "password": "x"})), "both a token and");

    let script = r#"echo >>runs; printf '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"%s"}}' $(cat token)"#;
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script], "interactiveMode": "Never", "provideClusterInfo": true});
    trial.both_take(cluster, &with(&trial.user(), json!({"exec": plugin})));
    assert!(!trial.ns.path("runs").exists());
    trial.both_take(cluster, &json!({"token": "", "exec": plugin}));
    assert_eq!(trial.ns.read("runs"), "\n\n", "each runs the plugin once");
}

#[test]
fn a_kubeconfig_may_have_empty_fields_and_wrapped_data_and_come_from_a_pipe() {
    let mut trial = Trial::new();
    let data = trial.cluster["certificate-authority-data"].as_str().unwrap();
    let wrapped = format!("{}\n{}\n", &data[..64], &data[64..]);
    let blanks = json!({"certificate-authority-data": wrapped, "certificate-authority": "", "proxy-url": "", "tls-server-name": ""});
    let user = with(&trial.user(), json!({"client-certificate-data": "", "client-key": "", "tokenFile": "", "as": ""}));
    trial.both_refuse(&with(&trial.cluster, json!({"certificate-authority": "limited.kubeconfig"})), &user, "has both");
    trial.both_take(&with(&trial.cluster, blanks), &user);
    trial.ns.shell("towline list --kubeconfig <(cat tried.kubeconfig)").exits(0);
    trial.ns.write("first", "{apiVersion: v1, kind: Config, current-context: '', clusters: null}");
    trial.ns.set("KUBECONFIG", "first:tried.kubeconfig");
    trial.kubectl().exits(0);
    trial.ns.towline("list").exits(0);
}

#[test]
fn a_clusters_own_proxy_is_used_with_its_password_whatever_no_proxy_says() {
    let mut trial = Trial::new();
    trial.ns.set("NO_PROXY", "*");
    let proxy = ForwardProxy::to(trial.server().trim_start_matches("https://"));
    for (scheme, login) in [("http", "Basic YW5hOnBAc3M="), ("socks5", "ana:p@ss")] {
        let url = format!("{scheme}://ana:p%40ss@{}", proxy.address);
        trial.both_take(&with(&trial.cluster, json!({"proxy-url": url})), &trial.user());
        let logins = proxy.take_logins();
        assert!(logins.len() >= 2 && logins.iter().all(|seen| seen == login), "{logins:?}");
    }
    let broken =
        |scheme| with(&trial.cluster, json!({"proxy-url": format!("{scheme}://ana:secret@{}", trial.broken_proxy)}));
    trial.both_refuse(&broken("http"), &trial.user(), &format!("the proxy at {} ", trial.broken_proxy));
    trial.both_refuse(&broken("ftp"), &trial.user(), "proxy-url is not a URL");
}

#[test]
fn the_environments_proxy_is_used_where_kubectl_uses_it() {
    let mut trial = Trial::new();
    trial.certify("server", "server", 1, &["subjectAltName=IP:127.0.0.1,IP:0.0.0.0"]);
    let (_front, local) = trial.front(&["server"], "server", None);
    let server = local["server"].as_str().unwrap();
    let proxy = ForwardProxy::to(server.trim_start_matches("https://"));
    trial.ns.set("HTTPS_PROXY", &proxy.address);
    // This address reaches the front on loopback, but is not exempt from the proxy.
    let remote = with(&local, json!({"server": server.replace("127.0.0.1", "0.0.0.0")}));
    for (cluster, exceptions, is_proxied) in
        [(&local, "", false), (&remote, "other.example,", true), (&remote, "other.example,, 0.0.0.0/8", false)]
    {
        trial.ns.set("NO_PROXY", exceptions);
        trial.write(cluster, &trial.user());
        trial.kubectl().exits(0);
        assert_eq!(!proxy.take_logins().is_empty(), is_proxied, "kubectl with {exceptions:?}");
        trial.ns.towline("list").exits(0);
        assert_eq!(!proxy.take_logins().is_empty(), is_proxied, "Towline with {exceptions:?}");
    }
}

#[test]
fn no_token_goes_over_plain_http_to_an_address_that_is_not_loopback() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    proxy.rule(|_| Action::Reply(json!({"items": []}).to_string()));
    ns.write("proxied.kubeconfig", ns.read("proxied.kubeconfig").replace("127.0.0.1", "0.0.0.0"));
    ns.towline("list").exits(0);
    let requests = proxy.requests("GET");
    assert!(!requests.is_empty() && requests.iter().all(|request| request.token.is_empty()), "{requests:?}");
}
