//! One HTTP/1.1 or HTTP/2 connection.

use std::net::{IpAddr, SocketAddr};

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Mutex;

use super::{Body, Call, Reply, dial};
use crate::patiently;
use crate::server::full;

/// Requests made at once take turns on HTTP/1.1, and share an HTTP/2 connection.
pub struct Connection(Sender);

enum Sender {
    Http1(Mutex<http1::SendRequest<Body>>),
    Http2(http2::SendRequest<Body>),
}

impl Connection {
    pub async fn http1(to: SocketAddr) -> Self {
        Self::over(dial(to).await).await
    }

    /// HTTP/1.1 on a stream that is already open.
    pub async fn over(io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Self {
        let (sender, driver) = http1::handshake(TokioIo::new(io)).await.expect("HTTP/1.1");
        tokio::spawn(driver);
        Self(Sender::Http1(sender.into()))
    }

    /// HTTP/2 in plain text, with prior knowledge.
    pub async fn http2(to: SocketAddr) -> Self {
        Self::http2_over(dial(to).await).await
    }

    /// The same, from another loopback address than 127.0.0.1.
    pub async fn http2_from(from: IpAddr, to: SocketAddr) -> Self {
        let socket = TcpSocket::new_v4().expect("a socket");
        socket.bind((from, 0).into()).expect("an address of this machine");
        let tcp = patiently("a connection", socket.connect(to)).await.expect("a connection");
        tcp.set_nodelay(true).expect("a TCP socket");
        Self::http2_over(tcp).await
    }

    async fn http2_over(tcp: TcpStream) -> Self {
        let io = TokioIo::new(tcp);
        let (sender, driver) = http2::handshake(TokioExecutor::new(), io).await.expect("HTTP/2");
        tokio::spawn(driver);
        Self(Sender::Http2(sender))
    }

    /// Panics if no whole reply comes.
    pub async fn send(&self, call: &Call) -> Reply {
        let reply = self.try_send(call).await;
        reply.unwrap_or_else(|e| panic!("no reply to {} {}: {e:?}", call.method, call.path))
    }

    pub async fn try_send(&self, call: &Call) -> hyper::Result<Reply> {
        self.upload(call, full(call.body.clone())).await
    }

    /// Sends `body` in place of the call's own, so that it can come in pieces or with trailers.
    pub async fn upload(&self, call: &Call, body: Body) -> hyper::Result<Reply> {
        let (head, body) = self.begin(call, body).await?.into_parts();
        Ok(Reply {
            status: head.status.into(),
            headers: head.headers,
            body: patiently("a reply's body", body.collect()).await?.to_bytes(),
        })
    }

    /// Returns at the reply's headers, for a long response.
    pub async fn open(&self, call: &Call) -> hyper::Result<Response<Incoming>> {
        self.begin(call, full(call.body.clone())).await
    }

    async fn begin(&self, call: &Call, body: Body) -> hyper::Result<Response<Incoming>> {
        let mut request = Request::new(body);
        *request.method_mut() = call.method.clone();
        *request.headers_mut() = call.headers.clone();
        let sending = async {
            match &self.0 {
                Sender::Http1(sender) => {
                    *request.uri_mut() = call.path.parse().expect("a path");
                    request.headers_mut().insert("host", call.host.parse().expect("a host"));
                    let mut sender = sender.lock().await;
                    sender.ready().await?;
                    sender.send_request(request).await
                }
                Sender::Http2(sender) => {
                    let url = format!("http://{}{}", call.host, call.path);
                    *request.uri_mut() = url.parse().expect("a URL");
                    sender.clone().send_request(request).await
                }
            }
        };
        patiently("a reply", sending).await
    }
}
