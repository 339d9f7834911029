//! A run's processes reach each other on every machine.

use super::machine::everywhere;

const SERVERS: &str = r#"
import asyncio, http.server, os, select, socket, threading, urllib.request

for host in ["127.0.0.1", "0.0.0.0"]:
    server = http.server.ThreadingHTTPServer((host, 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    assert urllib.request.urlopen(f"http://localhost:{server.server_port}/test.py").status == 200

async def greet(_, writer):
    writer.write(b"hello")
    writer.close()

async def unix(path):
    async with await asyncio.start_unix_server(greet, path):
        reader, _ = await asyncio.open_unix_connection(path)
        assert await reader.read() == b"hello"

os.chdir(os.environ["TMPDIR"])
for path in ["relative.sock", f"\0{os.getcwd()}"]:
    asyncio.run(unix(path))

# A socket keeps what was done to it before it connected, and frees its port when closed.
client, ready = socket.socket(), select.epoll()
client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
ready.register(client, select.EPOLLOUT)
client.connect(("127.0.0.1", server.server_port))
assert client.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE) and ready.poll()
with socket.socket() as probe:
    probe.bind(("127.0.0.1", 0))
    free = probe.getsockname()
socket.socket().bind(free)

# More clients than the backlog holds.
busy = socket.create_server(("127.0.0.1", 0), backlog=1)
clients = [threading.Thread(target=socket.create_connection, args=[busy.getsockname()]) for _ in range(3)]
[client.start() for client in clients]
[busy.accept() for _ in clients]
"#;

const POOLS: &str = r#"
import multiprocessing
from multiprocessing import shared_memory

if __name__ == "__main__":
    for method in ["fork", "forkserver"]:
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.map(abs, [-1]) == [1]
    block = shared_memory.SharedMemory(create=True, size=1)
    block.buf[0] = 7
    same = shared_memory.SharedMemory(block.name)
    assert same.buf[0] == 7
    block.unlink()
"#;

#[test]
fn a_test_connects_to_the_servers_that_it_starts() {
    everywhere(|machine| {
        machine.write("test.py", SERVERS);
        machine.allows(&[], &["python3 test.py"]);
    });
}

#[test]
fn pythons_multiprocessing_works() {
    everywhere(|machine| {
        machine.write("test.py", POOLS);
        machine.allows(&["--role", "explore"], &["python3 test.py"]);
    });
}

#[test]
fn a_server_of_its_own_opens_no_way_to_the_machines() {
    everywhere(|machine| {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = server.local_addr().unwrap().port();
        let python = |code: &str| {
            format!("python3 -c 'from socket import *; to = (\"127.0.0.1\", {port}); {code}'")
        };
        let attempts = [
            "own = create_server((\"127.0.0.2\", to[1])); create_connection(to)",
            "socket().sendto(b\"x\", MSG_FASTOPEN, to)",
            "socket(AF_INET, SOCK_STREAM, 262).connect(to)",
            "socket(AF_INET6).connect((\"::ffff:127.0.0.1\", to[1]))",
            "socket(AF_UNIX).bind(\"../home/made.sock\")",
        ];
        machine.refuses(&[], &attempts.map(python).each_ref().map(String::as_str));
        server.set_nonblocking(true).unwrap();
        assert!(server.accept().is_err());
    });
}
