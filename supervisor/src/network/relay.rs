//! One connection to the proxy: a tunnel for `CONNECT`, or plain HTTP requests, each checked alone.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use brood_protocol::hosts::Destination;
use bytes::Bytes;
use http_body_util::{Either, Empty, Full};
use hyper::body::{Body, Incoming};
use hyper::ext::ReasonPhrase;
use hyper::header::{CONNECTION, HOST, HeaderMap, HeaderValue, PROXY_AUTHORIZATION};
use hyper::service::service_fn;
use hyper::upgrade::{self, OnUpgrade};
use hyper::{Method, Request, Response, StatusCode, Uri, client, server};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::route::{self, CONNECT_TIMEOUT, Failure, Purpose, Route};
use super::{Gate, tunnel};

/// These are about one connection, and are not passed on to the next.
const HOP_HEADERS: [&str; 6] =
    ["connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "upgrade"];

type Reply = Response<Either<Incoming, Full<Bytes>>>;

struct Connection {
    gate: Arc<dyn Gate>,
    /// Set once a `CONNECT` is accepted: the client's side, the server's, and what that has sent.
    tunnel: Mutex<Option<(OnUpgrade, TcpStream, Bytes)>>,
    /// Carries the present plain request.
    exchange: Mutex<Option<AbortOnDropHandle<()>>>,
}

pub async fn serve(stream: TcpStream, gate: Arc<dyn Gate>) {
    stream.set_nodelay(true).ok();
    let connection = Connection { gate, tunnel: Mutex::default(), exchange: Mutex::default() };
    let service =
        service_fn(|request| async { Ok::<_, Infallible>(connection.answer(request).await) });
    let mut builder = server::conn::http1::Builder::new();
    builder.preserve_header_case(true).auto_date_header(false);
    builder.serve_connection(TokioIo::new(stream), service).with_upgrades().await.ok();
    let tunnel = connection.tunnel.lock().take();
    if let Some((client, server, early)) = tunnel {
        // Either side sees a failure as the end of its connection.
        join(client, server, early).await.ok();
    }
}

async fn join(client: OnUpgrade, mut server: TcpStream, from_server: Bytes) -> io::Result<()> {
    let (mut client, from_client) = bare_stream(client).await?;
    server.write_all(&from_client).await?;
    client.write_all(&from_server).await?;
    tunnel::join(client, server).await
}

/// Also gives what was read from it beyond the HTTP message.
async fn bare_stream(upgrade: OnUpgrade) -> io::Result<(TcpStream, Bytes)> {
    let parts = upgrade.await.map_err(io::Error::other)?.downcast::<TokioIo<TcpStream>>();
    let parts = parts.map_err(|_| io::Error::other("it is not a TCP connection"))?;
    Ok((parts.io.into_inner(), parts.read_buf))
}

impl Connection {
    async fn answer(&self, request: Request<Incoming>) -> Reply {
        let is_tunnel = request.method() == Method::CONNECT;
        let to = match destination(request.uri(), is_tunnel) {
            Ok(to) => to,
            Err(problem) => {
                return error(StatusCode::BAD_REQUEST, &format!("brood's proxy: {problem}"));
            }
        };
        let relayed = async {
            let purpose = Purpose { is_tls: is_tunnel, is_redirect: false };
            let route = route::check(&*self.gate, &to, purpose).await?;
            let reply = match is_tunnel {
                true => self.open_tunnel(request, &to, &route).await,
                false => self.forward(request, &route).await,
            };
            reply.map_err(|error| Failure::Unreachable(to.clone(), error))
        };
        relayed.await.unwrap_or_else(|failure| match failure {
            Failure::Refused(..) => error(StatusCode::FORBIDDEN, &failure.to_string()),
            Failure::Unreachable(..) => {
                self.gate.explain(failure.to_string());
                error(StatusCode::BAD_GATEWAY, &failure.to_string())
            }
        })
    }

    async fn open_tunnel(
        &self,
        request: Request<Incoming>,
        to: &Destination,
        route: &Route,
    ) -> io::Result<Reply> {
        let (server, early) = match (route.dial().await?, route) {
            (server, Route::Direct(_)) => (server, Bytes::new()),
            (stream, Route::Upstream(proxy)) => {
                timeout(CONNECT_TIMEOUT, self.tunnel_through(stream, proxy, to)).await??
            }
        };
        *self.tunnel.lock() = Some((upgrade::on(request), server, early));
        Ok(Response::new(Either::Right(Full::default())))
    }

    async fn tunnel_through(
        &self,
        stream: TcpStream,
        proxy: &Intercept,
        to: &Destination,
    ) -> io::Result<(TcpStream, Bytes)> {
        let request = Request::connect(to.to_string()).header(HOST, to.to_string());
        let mut request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
        sign_in(request.headers_mut(), proxy);
        let response = self.send(stream, request).await?;
        if !response.status().is_success() {
            return Err(io::Error::other(format!("your own proxy said {}", response.status())));
        }
        bare_stream(upgrade::on(response)).await
    }

    async fn forward(&self, mut request: Request<Incoming>, route: &Route) -> io::Result<Reply> {
        let uri = request.uri().clone();
        let authority = uri.authority().map_or("", |it| it.as_str());
        let path = uri.path_and_query().map_or("/", |it| it.as_str());
        let headers = request.headers_mut();
        remove_hop_headers(headers);
        // A server with several sites must be asked for the one that was checked.
        headers.insert(HOST, HeaderValue::from_str(authority).map_err(io::Error::other)?);
        match route {
            Route::Direct(_) => *request.uri_mut() = path.parse().map_err(io::Error::other)?,
            Route::Upstream(proxy) => sign_in(headers, proxy),
        }
        let mut response = self.send(route.dial().await?, request).await?;
        remove_hop_headers(response.headers_mut());
        Ok(response.map(Either::Left))
    }

    async fn send<B>(
        &self,
        stream: TcpStream,
        request: Request<B>,
    ) -> io::Result<Response<Incoming>>
    where
        B: Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
    {
        let mut builder = client::conn::http1::Builder::new();
        let handshake = builder.preserve_header_case(true).handshake(TokioIo::new(stream));
        let (mut sender, exchange) = handshake.await.map_err(io::Error::other)?;
        let exchange = tokio::spawn(async move { drop(exchange.with_upgrades().await) });
        *self.exchange.lock() = Some(AbortOnDropHandle::new(exchange));
        sender.send_request(request).await.map_err(io::Error::other)
    }
}

fn destination(uri: &Uri, is_tunnel: bool) -> Result<Destination, &'static str> {
    let authority = uri.authority().ok_or("expected CONNECT, or a whole http:// URL")?;
    if authority.as_str().contains('@') {
        return Err("credentials belong in a header, and not in the URL");
    }
    let has_port = authority.as_str() != authority.host();
    let port = match (is_tunnel, uri.scheme_str()) {
        (false, Some("http")) if !has_port => 80,
        (true, _) | (false, Some("http")) => authority.port_u16().ok_or("expected HOST:PORT")?,
        (false, _) => return Err("anything but http:// needs CONNECT"),
    };
    Ok(Destination { name: authority.host().parse()?, port })
}

fn sign_in(headers: &mut HeaderMap, proxy: &Intercept) {
    headers.extend(proxy.basic_auth().map(|it| (PROXY_AUTHORIZATION, it.clone())));
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    for name in HOP_HEADERS {
        headers.remove(name);
    }
}

/// For a tunnel, most programs show the status line and never the body, so both have the words.
fn error(status: StatusCode, words: &str) -> Reply {
    let mut reply = Response::new(Either::Right(Full::from(format!("{words}\n"))));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    if let Ok(phrase) = ReasonPhrase::try_from(words.as_bytes()) {
        reply.extensions_mut().insert(phrase);
    }
    reply
}
