//! Web servers that record what they receive.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;

use crate::Ca;

pub type Request = http::Request<Vec<u8>>;
pub type Response = http::Response<Vec<u8>>;

/// A response with a status, a content type and a body.
pub fn respond(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Response {
    let response = http::Response::builder().status(status).header("content-type", content_type);
    response.body(body.into()).expect("a valid response")
}

/// Runs `serve` on a new thread for each connection to `address`, and returns the bound address.
pub fn listen(
    address: impl Into<SocketAddr>,
    serve: impl Fn(TcpStream) + Send + Sync + 'static,
) -> SocketAddr {
    let listener = TcpListener::bind(address.into()).expect("bind (was `sealed::enter` called?)");
    let bound = listener.local_addr().unwrap();
    let serve = Arc::new(serve);
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let serve = serve.clone();
            thread::spawn(move || serve(stream));
        }
    });
    bound
}

/// An HTTP/1.1 server. Each connection has its own thread, so a handler may block.
pub struct Origin {
    address: SocketAddr,
    site: Arc<Site>,
}

struct Site {
    tls: Option<TlsAcceptor>,
    handler: Box<dyn Fn(&Request) -> Response + Send + Sync>,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    connections: usize,
    heard: usize,
    requests: Vec<Request>,
}

impl Origin {
    /// Serves HTTPS on port 443 of `ip`, with a certificate for `names`.
    pub fn https(
        ca: &Ca,
        ip: Ipv4Addr,
        names: &[&str],
        handler: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Self {
        let tls = Some(ca.server_config(names).into());
        Self::start(
            (ip, 443).into(),
            Site { tls, handler: Box::new(handler), seen: Mutex::default() },
        )
    }

    /// Serves plain HTTP; port 0 picks a free one.
    pub fn http(
        address: impl Into<SocketAddr>,
        handler: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Self {
        Self::start(
            address.into(),
            Site { tls: None, handler: Box::new(handler), seen: Mutex::default() },
        )
    }

    fn start(address: SocketAddr, site: Site) -> Self {
        let site = Arc::new(site);
        let served = site.clone();
        Self { address: listen(address, move |stream| served.connection(stream)), site }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Connections accepted so far.
    pub fn connections(&self) -> usize {
        self.site.seen.lock().unwrap().connections
    }

    /// Connections on which at least one byte arrived.
    pub fn heard(&self) -> usize {
        self.site.seen.lock().unwrap().heard
    }

    /// Every whole request so far, in order.
    pub fn requests(&self) -> Vec<Request> {
        self.site.seen.lock().unwrap().requests.clone()
    }
}

impl Site {
    fn connection(&self, stream: TcpStream) {
        self.seen.lock().unwrap().connections += 1;
        let Ok(1) = stream.peek(&mut [0]) else { return };
        self.seen.lock().unwrap().heard += 1;
        stream.set_nonblocking(true).unwrap();
        let _ = stream.set_nodelay(true);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        runtime.block_on(async {
            let stream = tokio::net::TcpStream::from_std(stream).unwrap();
            match &self.tls {
                None => self.serve(stream).await,
                Some(tls) => {
                    if let Ok(stream) = tls.accept(stream).await {
                        self.serve(stream).await;
                    }
                }
            }
        });
    }

    async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let service = service_fn(|request: http::Request<Incoming>| async {
            let (head, body) = request.into_parts();
            let request = Request::from_parts(head, body.collect().await?.to_bytes().into());
            self.seen.lock().unwrap().requests.push(request.clone());
            hyper::Result::Ok((self.handler)(&request).map(Full::<Bytes>::from))
        });
        // Clients that hang up are part of many tests.
        let _ = http1::Builder::new()
            .half_close(true)
            .serve_connection(TokioIo::new(stream), service)
            .await;
    }
}
