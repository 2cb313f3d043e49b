//! Ports of this machine that lead to a job's. They are on loopback only.

use crate::error::{Error, Result};
use crate::files::plain;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use tokio::net::{TcpListener, TcpStream};
use towline_core::syntax::values::Port;

pub struct Listener {
    /// Its local port is the one that it got.
    pub port: Port,
    ipv4: TcpListener,
    /// Where it can be had, since `localhost` may mean either address.
    ipv6: Option<TcpListener>,
}

impl Listener {
    pub async fn bind(port: Port) -> Result<Self> {
        let refusal = |error: io::Error| {
            Error::invalid(format!("cannot listen on port {}: {}", port.local, plain(&error)))
                .with_hint(format!("choose another with LOCAL:{0}, or any that is free with 0:{0}", port.remote))
        };
        let ipv4 = TcpListener::bind((Ipv4Addr::LOCALHOST, port.local)).await.map_err(refusal)?;
        let local = ipv4.local_addr().map_err(refusal)?.port();
        let ipv6 = TcpListener::bind((Ipv6Addr::LOCALHOST, local)).await.ok();
        Ok(Self { port: Port { local, ..port }, ipv4, ipv6 })
    }

    pub async fn accept(&self) -> io::Result<TcpStream> {
        let (client, _) = tokio::select! {
            accepted = self.ipv4.accept() => accepted?,
            accepted = self.ipv6.as_ref().unwrap_or(&self.ipv4).accept() => accepted?,
        };
        client.set_nodelay(true)?;
        Ok(client)
    }
}
