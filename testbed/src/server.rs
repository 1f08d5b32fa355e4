//! The HTTP/1.1 server under the service and the units.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_util::sync::{CancellationToken, DropGuard};

pub type Body = BoxBody<Bytes, Infallible>;

/// The token is cancelled when the server stops, for work that outlives the response.
type Handler = Arc<
    dyn Fn(Request<Incoming>, CancellationToken) -> BoxFuture<'static, Response<Body>>
        + Send
        + Sync,
>;

pub fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).boxed()
}

pub struct Server {
    pub addr: SocketAddr,
    /// Bound but never listening, so that nobody takes the port of a stopped server.
    _reservation: TcpSocket,
    tls: Option<TlsAcceptor>,
    handler: Handler,
    running: Mutex<Option<(DropGuard, JoinHandle<()>)>>,
}

impl Server {
    pub fn start<F: Future<Output = Response<Body>> + Send + 'static>(
        addr: SocketAddr,
        tls: Option<ServerConfig>,
        handler: impl Fn(Request<Incoming>, CancellationToken) -> F + Send + Sync + 'static,
    ) -> Self {
        let reservation = bind(addr).unwrap_or_else(|e| panic!("cannot bind to {addr}: {e}"));
        let server = Self {
            addr: reservation.local_addr().expect("a bound socket"),
            _reservation: reservation,
            tls: tls.map(|config| Arc::new(config).into()),
            handler: Arc::new(move |request, stopped| Box::pin(handler(request, stopped))),
            running: Mutex::default(),
        };
        server.listen();
        server
    }

    pub fn listen(&self) {
        let listener = bind(self.addr).and_then(|socket| socket.listen(4096));
        let listener = listener.unwrap_or_else(|e| panic!("cannot listen on {}: {e}", self.addr));
        let stopped = CancellationToken::new();
        let accepting = accept(listener, self.tls.clone(), self.handler.clone(), stopped.clone());
        *self.running.lock().unwrap() = Some((stopped.drop_guard(), tokio::spawn(accepting)));
    }

    /// Cuts every connection, and refuses new ones.
    pub async fn stop(&self) {
        let running = self.running.lock().unwrap().take();
        if let Some((guard, accepting)) = running {
            drop(guard);
            let _ = accepting.await;
        }
    }
}

fn bind(addr: SocketAddr) -> io::Result<TcpSocket> {
    let socket = match addr {
        SocketAddr::V4(_) => TcpSocket::new_v4(),
        SocketAddr::V6(_) => TcpSocket::new_v6(),
    }?;
    socket.set_reuseport(true)?;
    socket.bind(addr)?;
    Ok(socket)
}

async fn accept(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    handler: Handler,
    stopped: CancellationToken,
) {
    while let Some(accepted) = stopped.run_until_cancelled(listener.accept()).await {
        let Ok((tcp, _)) = accepted else { continue };
        let _ = tcp.set_nodelay(true);
        let (tls, handler, stopped) = (tls.clone(), handler.clone(), stopped.child_token());
        tokio::spawn(stopped.clone().run_until_cancelled_owned(async move {
            match tls {
                None => serve(tcp, handler, stopped).await,
                Some(tls) => {
                    if let Ok(secured) = tls.accept(tcp).await {
                        serve(secured, handler, stopped).await;
                    }
                }
            }
        }));
    }
}

async fn serve(
    io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    handler: Handler,
    stopped: CancellationToken,
) {
    let service = service_fn(move |request| {
        let response = handler(request, stopped.clone());
        async { Ok::<_, Infallible>(response.await) }
    });
    let connection = http1::Builder::new().serve_connection(TokioIo::new(io), service);
    // A peer that hangs up is part of many tests.
    let _ = connection.with_upgrades().await;
}
