//! clk's tools, served to one program over MCP.
//!
//! The server is inside clk, on a socket. What the program starts as its server, `clk __tools
//! SOCKET`, only passes bytes along.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tempfile::TempDir;
use tokio::net::UnixListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::events::Message;
use crate::protocol::tools::Dialect;

/// The first argument, which makes `clk` the relay.
pub const RELAY_ARGUMENT: &str = "__tools";
/// The name under which a program is told of the server.
pub const NAME: &str = "clk";
/// A call waits for its command, and perhaps for the owner's approval. clk has the time limits.
pub const CALL_TIMEOUT_S: u64 = 7 * 24 * 3600;

/// A server that lasts until it is dropped.
pub struct ToolServer {
    pub socket: PathBuf,
    calls: mpsc::UnboundedReceiver<WaitingCall>,
    _serving: AbortOnDropHandle<()>,
    _folder: TempDir,
}

/// A call whose result the program is waiting for.
pub struct WaitingCall {
    pub name: String,
    pub arguments: Value,
    result: oneshot::Sender<CallToolResult>,
}

impl ToolServer {
    pub fn start(dialect: Dialect, prefix: &'static str) -> io::Result<Self> {
        // A socket's path must be short, which one under TMPDIR need not be.
        let folder = super::private_folder().tempdir_in("/tmp")?;
        let socket = folder.path().join("tools");
        let listener = UnixListener::bind(&socket)?;
        let (to_clk, calls) = mpsc::unbounded_channel();
        let handler = Handler {
            dialect,
            prefix,
            to_clk,
            was_called: CancellationToken::new(),
        };
        let serving = AbortOnDropHandle::new(tokio::spawn(serve(listener, handler)));
        Ok(Self {
            socket,
            calls,
            _serving: serving,
            _folder: folder,
        })
    }

    /// Calls that the program makes at once come one after another.
    pub async fn next_call(&mut self) -> Option<WaitingCall> {
        self.calls.recv().await
    }
}

impl WaitingCall {
    /// MCP has no other way to speak to the model, so the result carries all of `message`.
    pub fn answer(self, message: &Message) {
        let mut content = vec![ContentBlock::text(message.as_text())];
        let images = message.images.iter();
        content.extend(images.map(|image| ContentBlock::image(image.base64(), &*image.media_type)));
        let result = if message.results.iter().any(|result| result.is_error) {
            CallToolResult::error(content)
        } else {
            CallToolResult::success(content)
        };
        // If the program has gone, the end of its output says why.
        let _ = self.result.send(result);
    }
}

/// It takes no connection after the first call, so no command of the agent's can make one.
async fn serve(listener: UnixListener, handler: Handler) {
    let mut connections = JoinSet::new();
    while let Some(Ok((stream, _))) = handler
        .was_called
        .run_until_cancelled(listener.accept())
        .await
    {
        let handler = handler.clone();
        connections.spawn(async move {
            if let Ok(service) = handler.serve(stream).await {
                let _ = service.waiting().await;
            }
        });
    }
    drop(listener);
    connections.join_all().await;
}

#[derive(Clone)]
struct Handler {
    dialect: Dialect,
    prefix: &'static str,
    to_clk: mpsc::UnboundedSender<WaitingCall>,
    was_called: CancellationToken,
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.dialect.tools().iter();
        let tools = tools.map(|tool| {
            Tool::new(
                format!("{}{}", self.prefix, tool.name),
                tool.description,
                tool.parameters(),
            )
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        self.was_called.cancel();
        let (result, answered) = oneshot::channel();
        let arguments = request.arguments.unwrap_or_default().into();
        let _ = self.to_clk.send(WaitingCall {
            name: request.name.trim_start_matches(self.prefix).to_owned(),
            arguments,
            result,
        });
        let ended = |_| ErrorData::internal_error("the task has ended", None);
        answered.await.map(Into::into).map_err(ended)
    }
}

/// Acts as the relay if this process was started as one.
pub fn relay_if_asked() -> Option<ExitCode> {
    let mut words = std::env::args_os().skip(1);
    if words.next()? != RELAY_ARGUMENT {
        return None;
    }
    Some(match relay(words.next()?.as_ref()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("clk: cannot reach the run's tools: {error}");
            ExitCode::FAILURE
        }
    })
}

fn relay(socket: &Path) -> io::Result<()> {
    let from_clk = std::os::unix::net::UnixStream::connect(socket)?;
    let to_clk = from_clk.try_clone()?;
    std::thread::spawn(move || {
        let _ = pass_on(io::stdin(), &to_clk);
        to_clk.shutdown(std::net::Shutdown::Both)
    });
    pass_on(&from_clk, io::stdout())
}

/// Through a buffer: between bare descriptors, `io::copy` would splice, and hold a pipe's lock while
/// it waits.
fn pass_on(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let (from, to): (&mut dyn Read, &mut dyn Write) = (&mut from, &mut to);
    io::copy(from, to).map(drop)
}
