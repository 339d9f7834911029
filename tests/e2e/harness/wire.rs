//! A loopback server that gives exact responses in turn, and streams in each model API's shape.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

pub const APIS: [&str; 4] = ["openai-chat", "openai-responses", "anthropic", "gemini"];

pub struct Wire {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    answers: VecDeque<Answer>,
    seen: Vec<Seen>,
    responder: Option<Responder>,
}

type Responder = Box<dyn FnMut(&Seen) -> Answer + Send>;

impl State {
    fn answer(&mut self, request: Seen) -> Answer {
        if let Some(respond) = &mut self.responder {
            return respond(&request);
        }
        // brood may look for a catalog at any turn, which must not use up a model's reply.
        let has_catalog = matches!(self.answers.front(), Some(Answer::Whole(200, _, body)) if body.starts_with('{'));
        if request.head.starts_with("GET") && !has_catalog {
            return Answer::json(404, &json!("no catalog"));
        }
        self.seen.push(request);
        self.answers
            .pop_front()
            .unwrap_or_else(|| Answer::json(400, &json!("one request too many")))
    }
}

#[derive(Clone)]
pub struct Seen {
    /// The request line and the headers.
    pub head: String,
    pub body: Value,
    pub connection: usize,
}

#[derive(Clone)]
pub enum Answer {
    /// A status, header lines and a body.
    Whole(u16, String, String),
    /// A stream that starts with one text, and repeats another until the client leaves.
    Endless(String, String),
    /// A stream whose connection is closed after this text, in the middle of its body.
    Dropped(String),
    /// A stream that says nothing after this text, until the client leaves.
    Silent(String),
}

impl Answer {
    pub fn json(status: u16, body: &Value) -> Self {
        Self::Whole(status, "content-type: application/json\r\n".into(), body.to_string())
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::json(status, &json!({"error": {"message": message}}))
    }

    pub fn events(events: &[Value]) -> Self {
        Self::Whole(200, "content-type: text/event-stream\r\n".into(), sse(events))
    }
}

pub fn sse(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\r\n\r\n")).collect()
}

impl Wire {
    pub async fn start(answers: impl IntoIterator<Item = Answer>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let url = format!("http://{}/v1", listener.local_addr().expect("its address"));
        let state = State { answers: answers.into_iter().collect(), ..State::default() };
        let state = Arc::new(Mutex::new(state));
        let shared = Arc::clone(&state);
        tokio::spawn(async move {
            for connection in 0.. {
                let Ok((socket, _)) = listener.accept().await else { return };
                tokio::spawn(serve(BufReader::new(socket), connection, Arc::clone(&shared)));
            }
        });
        Self { url, state }
    }

    /// From now on, `responder` makes each answer, and requests are not kept.
    pub fn respond(&self, responder: impl FnMut(&Seen) -> Answer + Send + 'static) {
        self.state.lock().responder = Some(Box::new(responder));
    }

    /// The body of each request so far, as text.
    pub fn bodies(&self) -> Vec<String> {
        self.state.lock().seen.iter().map(|it| it.body.to_string()).collect()
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.state.lock().seen.clone()
    }

    /// Config that makes this the provider `name`. More of its keys may follow.
    pub fn provider(&self, name: &str, api: &str) -> String {
        format!("[providers.{name}]\napi = '{api}'\nbase_url = '{}'\n", self.url)
    }
}

async fn serve(
    mut socket: BufReader<TcpStream>,
    connection: usize,
    state: Arc<Mutex<State>>,
) -> std::io::Result<()> {
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if socket.read_line(&mut head).await? == 0 {
                return Ok(());
            }
        }
        let length =
            head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        socket.read_exact(&mut body).await?;
        let body = serde_json::from_slice(&body).unwrap_or_default();
        let answer = state.lock().answer(Seen { head, body, connection });
        match answer {
            Answer::Whole(status, headers, body) => {
                let length = body.len();
                let response = format!(
                    "HTTP/1.1 {status} -\r\n{headers}content-length: {length}\r\n\r\n{body}"
                );
                socket.write_all(response.as_bytes()).await?;
            }
            Answer::Dropped(body) => return begin_long_body(&mut socket, &body).await,
            Answer::Silent(body) => {
                begin_long_body(&mut socket, &body).await?;
                return socket.read_to_end(&mut Vec::new()).await.map(drop);
            }
            Answer::Endless(first, again) => {
                socket.write_all(format!("HTTP/1.1 200 -\r\n\r\n{first}").as_bytes()).await?;
                loop {
                    socket.write_all(again.as_bytes()).await?;
                    tokio::task::yield_now().await;
                }
            }
        }
    }
}

async fn begin_long_body(socket: &mut BufReader<TcpStream>, start: &str) -> std::io::Result<()> {
    let length = start.len() + 1;
    socket
        .write_all(format!("HTTP/1.1 200 -\r\ncontent-length: {length}\r\n\r\n{start}").as_bytes())
        .await
}

/// The events that say `text`, and do not finish.
pub fn saying(api: &str, text: &str) -> Vec<Value> {
    match api {
        "openai-chat" => vec![json!({"choices": [{"delta": {"content": text}}]})],
        "openai-responses" => vec![json!({"type": "response.output_text.delta", "delta": text})],
        "anthropic" => vec![
            json!({"type": "content_block_start", "content_block": {"type": "text", "text": ""}}),
            json!({"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}),
        ],
        _ => vec![json!({"candidates": [{"content": {"parts": [{"text": text}]}}]})],
    }
}

/// The events of reasoning, which do not finish.
pub fn reasoning(api: &str, text: &str) -> Vec<Value> {
    vec![match api {
        "openai-chat" => json!({"choices": [{"delta": {"reasoning_content": text}}]}),
        "openai-responses" => json!({"type": "response.reasoning_text.delta", "delta": text}),
        "anthropic" => {
            json!({"type": "content_block_start", "content_block": {"type": "thinking", "thinking": text}})
        }
        _ => json!({"candidates": [{"content": {"parts": [{"text": text, "thought": true}]}}]}),
    }]
}

/// An error inside a stream. Every API reads this shape.
pub fn failing(kind: &str, message: &str) -> Vec<Value> {
    vec![json!({"type": "error", "error": {"type": kind, "message": message}})]
}

/// A whole reply of these events.
pub fn finished(api: &str, events: Vec<Value>) -> Answer {
    Answer::events(&[events, finishing(api, false)].concat())
}

/// A reply of these events, which a limit cut.
pub fn limited(api: &str, events: Vec<Value>) -> Answer {
    Answer::events(&[events, finishing(api, true)].concat())
}

/// The events of one call, with a blank id and at index 0.
pub fn calling(api: &str, name: &str, input: &Value) -> Vec<Value> {
    let arguments = input.to_string();
    match api {
        "openai-chat" => {
            let call =
                json!({"index": 0, "id": "", "function": {"name": name, "arguments": arguments}});
            vec![json!({"choices": [{"delta": {"tool_calls": [call]}}]})]
        }
        "openai-responses" => {
            let item = json!({"type": "function_call", "call_id": "", "name": name, "arguments": arguments});
            vec![
                json!({"type": "response.output_item.added", "output_index": 0, "item": item}),
                json!({"type": "response.function_call_arguments.delta", "output_index": 0, "delta": arguments}),
                json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
            ]
        }
        "anthropic" => {
            let block = json!({"type": "tool_use", "id": "", "name": name, "input": {}});
            vec![
                json!({"type": "content_block_start", "index": 0, "content_block": block}),
                json!({"type": "content_block_delta", "index": 0, "delta": {"partial_json": arguments}}),
                json!({"type": "content_block_stop", "index": 0}),
            ]
        }
        _ => vec![
            json!({"candidates": [{"content": {"parts": [{"functionCall": {"name": name, "args": input}}]}}]}),
        ],
    }
}

/// The events that end a reply of 6 output tokens, to 140 input tokens and 100 cached ones.
pub fn finishing(api: &str, at_limit: bool) -> Vec<Value> {
    let reason = |whole, cut| if at_limit { cut } else { whole };
    match api {
        "openai-chat" => {
            let cached = json!({"cached_tokens": 100});
            let usage = json!({"prompt_tokens": 240, "completion_tokens": 6, "prompt_tokens_details": cached});
            vec![
                json!({"choices": [{"delta": null, "finish_reason": reason("stop", "length")}]}),
                json!({"choices": [], "usage": usage}),
            ]
        }
        "openai-responses" => {
            let cached = json!({"cached_tokens": 100});
            let usage =
                json!({"input_tokens": 240, "output_tokens": 6, "input_tokens_details": cached});
            let kind = reason("response.completed", "response.incomplete");
            vec![json!({"type": kind, "response": {"usage": usage}})]
        }
        "anthropic" => {
            let usage =
                json!({"input_tokens": 140, "output_tokens": 6, "cache_read_input_tokens": 100});
            let delta = json!({"stop_reason": reason("end_turn", "max_tokens")});
            vec![
                json!({"type": "message_delta", "delta": delta, "usage": usage}),
                json!({"type": "message_stop"}),
            ]
        }
        _ => {
            let usage = json!({"promptTokenCount": 240, "cachedContentTokenCount": 100, "candidatesTokenCount": 6});
            vec![
                json!({"candidates": [{"finishReason": reason("STOP", "MAX_TOKENS")}], "usageMetadata": usage}),
            ]
        }
    }
}

/// A whole reply that says `text`.
pub fn answer(api: &str, text: &str) -> Answer {
    finished(api, saying(api, text))
}
