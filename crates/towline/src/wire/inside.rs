//! Getting into a job's containers. Bytes travel as binary WebSocket messages, and all else as JSON in text ones.

use serde::{Deserialize, Serialize};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use towline_protocol::TerminalSize;

/// Neither side sends more bytes in one message, or takes a larger one.
pub const SOCKET_CHUNK: usize = 128 << 10;
pub const LARGEST_SOCKET_MESSAGE: usize = 512 << 10;
/// The first byte of a binary message from a process.
pub const STDOUT: u8 = 1;
pub const STDERR: u8 = 2;

pub fn socket_config() -> WebSocketConfig {
    let largest = Some(LARGEST_SOCKET_MESSAGE);
    WebSocketConfig::default().max_message_size(largest).max_frame_size(largest)
}

#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(default)]
pub struct ContainersQuery {
    /// Only those of this task.
    pub index: Option<u32>,
    /// Wait some seconds if there is none.
    pub wait: bool,
    /// Find out `canCloseStdin` for the first.
    pub probe: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Container))]
#[serde(rename_all = "camelCase")]
pub struct ContainerInfo {
    /// What the WebSocket routes take as `container`.
    pub id: String,
    pub pod: String,
    /// Its task, in an array.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<u32>,
    pub has_agent: bool,
    /// Whether a process that is started without the agent is told that its input has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub can_close_stdin: Option<bool>,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct AgentQuery {
    /// The `id` of one of the job's containers.
    pub container: String,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct PortQuery {
    /// The `id` of one of the job's containers.
    pub container: String,
    #[cfg_attr(feature = "openapi", param(minimum = 1, maximum = 65535))]
    pub port: u16,
}

/// What a caller says about a process.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", deny_unknown_fields)]
pub enum SocketOrder {
    /// The first message. With no command, a shell is started.
    Start {
        #[serde(default)]
        command: Vec<String>,
        terminal: Option<TerminalSize>,
    },
    Resize {
        columns: u16,
        rows: u16,
    },
    /// With Linux's number for it.
    Signal {
        number: u8,
    },
    /// No more input follows. For a port, the caller has closed its half.
    End,
}

/// The service's last message. A socket that closes without one was cut.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum SocketEnding {
    /// The process has ended, or with 0 the connection.
    Exit { code: i32 },
    /// `status` is the one that a request would have been answered with.
    Error { status: u16, message: String },
}

#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(default)]
pub struct WarmPodQuery {
    /// The default is the token's own.
    pub namespace: Option<String>,
}
