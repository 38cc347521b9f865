//! The MCP server `jern`, over lines and over HTTP. No other module knows rmcp.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::{RequestContext, serve_directly};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::sync::Semaphore;

use super::{Dispatcher, WOULD_REFUSE};
use crate::protocol::Answer;

/// For each transport. Further clients wait.
const MAX_CLIENTS: usize = 64;
const MAX_MESSAGE: usize = 256 * 1024;
const MAX_HEAD: usize = 32 * 1024;
/// Longer than clients keep an idle connection, so that they are the ones to close it.
const IDLE_TIME: Duration = Duration::from_secs(300);
const ACCEPT_PAUSE: Duration = Duration::from_millis(20);

/// Serves both listeners on tasks of the current runtime.
pub(crate) fn listen(
    dispatcher: Dispatcher,
    http: std::net::TcpListener,
    lines: std::os::unix::net::UnixListener,
) -> io::Result<()> {
    let server = Server(Arc::new(dispatcher));
    lines.set_nonblocking(true)?;
    tokio::spawn(server.clone().accept_lines(lines.try_into()?));
    tokio::spawn(server.accept_http(relay::adopt(http)?));
    Ok(())
}

#[derive(Clone)]
struct Server(Arc<Dispatcher>);

impl Server {
    async fn accept_lines(self, listener: UnixListener) {
        let places = Arc::new(Semaphore::new(MAX_CLIENTS));
        while let Ok(place) = places.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((client, _)) => spawn_holding(place, self.clone().serve_lines(client)),
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            }
        }
    }

    async fn accept_http(self, listener: TcpListener) {
        let places = Arc::new(Semaphore::new(MAX_CLIENTS));
        while let Ok(place) = places.clone().acquire_owned().await {
            spawn_holding(place, self.clone().serve_http(relay::accept(&listener).await));
        }
    }

    async fn serve_lines(self, client: UnixStream) {
        let (reading, writing) = client.into_split();
        let transport =
            AsyncRwTransport::new_server(reading, writing).with_max_line_length(MAX_MESSAGE);
        // No handshake is awaited: agents probe with other methods before `initialize`.
        let _ = serve_directly(self, transport, None).waiting().await;
    }

    /// The server keeps no state between requests, so it hands out no sessions.
    async fn serve_http(self, client: TcpStream) {
        let mut config = StreamableHttpServerConfig::default();
        config.legacy_session_mode = false;
        config.json_response = true;
        config.max_request_body_bytes = MAX_MESSAGE;
        let mcp = StreamableHttpService::new(
            move || Ok(self.clone()),
            Arc::new(NeverSessionManager::default()),
            config,
        );
        let service =
            service_fn(|request| async { Ok::<_, Infallible>(mcp.handle(request).await) });
        let _ = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIME)
            .max_buf_size(MAX_HEAD)
            .serve_connection(TokioIo::new(client), service)
            .await;
    }
}

fn spawn_holding(place: impl Send + 'static, work: impl Future<Output = ()> + Send + 'static) {
    tokio::spawn(async move {
        work.await;
        drop(place);
    });
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("jern", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools =
            self.0.listed().map(|tool| Tool::new(tool.name, tool.description, tool.input_schema));
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let content = |text: String| vec![ContentBlock::text(text)];
        let result = match self.0.call(&request.name, request.arguments.unwrap_or_default()).await {
            Some(Answer::Text(text)) => CallToolResult::success(content(text)),
            Some(Answer::WouldRefuse(text)) => {
                let mut result = CallToolResult::success(content(text));
                result.meta.get_or_insert_default().insert(WOULD_REFUSE.into(), true.into());
                result
            }
            Some(Answer::Refused(text)) => CallToolResult::error(content(text)),
            Some(Answer::GoAhead) | None => {
                return Err(ErrorData::internal_error("the runner gave no answer", None));
            }
        };
        Ok(result.into())
    }
}
