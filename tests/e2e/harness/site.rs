//! A web server on loopback that keeps the head of each request. It also plays a user's proxy.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub struct Site {
    pub port: u16,
    heads: Arc<Mutex<Vec<String>>>,
}

pub fn reply(status_and_headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let length = body.as_ref().len();
    let head = format!("HTTP/1.1 {status_and_headers}\r\nContent-Length: {length}\r\n\r\n");
    [head.as_bytes(), body.as_ref()].concat()
}

impl Site {
    /// Answers every request with `hello`, and then the request's body.
    pub fn hello() -> Self {
        Self::new(|_, body| reply("200 OK", [b"hello", body].concat()))
    }

    /// `answer` is given a request's target and its body.
    pub fn new(answer: fn(&str, &[u8]) -> Vec<u8>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self { port: listener.local_addr().unwrap().port(), heads: Arc::default() };
        let heads = Arc::clone(&site.heads);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let heads = Arc::clone(&heads);
                thread::spawn(move || serve(&stream, answer, &heads));
            }
        });
        site
    }

    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// In lower case.
    pub fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}

fn serve(mut stream: &TcpStream, answer: fn(&str, &[u8]) -> Vec<u8>, heads: &Mutex<Vec<String>>) {
    let mut reader = BufReader::new(stream);
    loop {
        let lines = (&mut reader).lines().map_while(Result::ok).take_while(|it| !it.is_empty());
        let head = lines.collect::<Vec<_>>().join("\n").to_lowercase();
        let Some(target) = head.split(' ').nth(1) else { return };
        let length = head.lines().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body).ok();
        heads.lock().unwrap().push(head.clone());
        let answer = match head.starts_with("connect") {
            true => b"HTTP/1.1 200 OK\r\n\r\n".into(),
            false => answer(target, &body),
        };
        stream.write_all(&answer).ok();
    }
}
