use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// An HTTP and SOCKS5 proxy on loopback. Whatever host a client asks for, it is connected to one server.
pub struct ForwardProxy {
    pub address: String,
    logins: Arc<Mutex<Vec<String>>>,
}

impl ForwardProxy {
    pub fn to(server: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap().to_string(), logins: Arc::default() };
        let logins = proxy.logins.clone();
        let server = server.to_owned();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut first = [0];
                client.peek(&mut first).unwrap();
                let login = if first == [5] { accept_socks(&client) } else { accept_http(&client) };
                logins.lock().unwrap().push(login);
                let upstream = TcpStream::connect(&server).unwrap();
                let sides = [(client.try_clone().unwrap(), upstream.try_clone().unwrap()), (upstream, client)];
                for (mut from, mut to) in sides {
                    std::thread::spawn(move || std::io::copy(&mut from, &mut to));
                }
            }
        });
        proxy
    }

    /// The login of each connection since the last call, which is empty if it had none.
    pub fn take_logins(&self) -> Vec<String> {
        std::mem::take(&mut *self.logins.lock().unwrap())
    }
}

fn accept_http(mut client: &TcpStream) -> String {
    let head: Vec<_> =
        BufReader::new(client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
    head.iter().find_map(|line| line.strip_prefix("Proxy-Authorization: ")).unwrap_or_default().to_owned()
}

fn read_bytes(mut client: &TcpStream, count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    client.read_exact(&mut bytes).unwrap();
    bytes
}

fn read_counted(client: &TcpStream) -> String {
    let count = read_bytes(client, 1)[0];
    String::from_utf8(read_bytes(client, count.into())).unwrap()
}

/// Asks for a password (RFC 1929), and expects a request for an IPv4 address.
fn accept_socks(mut client: &TcpStream) -> String {
    read_bytes(client, 1);
    read_counted(client);
    client.write_all(&[5, 2]).unwrap();
    read_bytes(client, 1);
    let login = format!("{}:{}", read_counted(client), read_counted(client));
    client.write_all(&[1, 0]).unwrap();
    read_bytes(client, 10);
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
    login
}
