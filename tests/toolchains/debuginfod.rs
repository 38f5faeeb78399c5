//! The debuginfod client, against small servers that each test starts on 127.0.0.1.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use crate::support::{Run, Scratch};

/// A stripped program called `app`, whose debug file is `served/buildid/ID/debuginfo`.
struct Subject {
    scratch: Scratch,
    build_id: String,
    debug_file: Vec<u8>,
}

impl Subject {
    fn new() -> Self {
        let scratch = Scratch::new();
        let source =
            "int twice(int number) { return 2 * number; }\nint main(int count) { return twice(count); }\n";
        scratch.write("app.c", source);
        let build_id = "0123456789abcdef0123456789abcdef01234567".to_owned();
        scratch.shell(&format!(
            "gcc -g -Og -Wl,--build-id=0x{build_id} app.c -o app; mkdir -p served/buildid/{build_id}
             objcopy --only-keep-debug app debug; strip -g app; cp debug served/buildid/{build_id}/debuginfo"
        ));
        let debug_file = std::fs::read(scratch.path("debug")).unwrap();
        std::fs::remove_file(scratch.path("debug")).unwrap();
        Self { scratch, build_id, debug_file }
    }

    fn run(
        &self,
        program: impl AsRef<std::ffi::OsStr>,
        args: &[&str],
        urls: &str,
        more: &[(&str, &str)],
    ) -> Run {
        let mut command = self.scratch.command(program);
        command.env("DEBUGINFOD_URLS", urls).env("HOME", self.scratch.path("home")).env("NO_PROXY", "*");
        Run::of(command.env("no_proxy", "*").envs(more.iter().copied()).args(args))
    }

    /// Asks for a parameter, which only the debug file describes.
    fn ask(&self, urls: &str, more: &[(&str, &str)]) -> Run {
        self.run(crate::support::binary(), &["probe", "-x", "app", "-D", "twice number"], urls, more)
    }

    /// Expects the debug file to be used, and then empties the caches.
    #[track_caller]
    fn check_fetched(&self, urls: &str, more: &[(&str, &str)]) {
        assert!(self.ask(urls, more).ok().contains(" number=%"));
        assert!(std::fs::read(self.scratch.path(&self.cached())).unwrap() == self.debug_file);
        self.scratch.shell("rm -r cache");
    }

    /// Expects a warning with `words`, and nothing left of the download.
    #[track_caller]
    fn check_refused(&self, urls: &str, more: &[(&str, &str)], words: &str) {
        self.ask(urls, more).fails(1, &["warning: debuginfod", words]);
        assert_eq!(self.scratch.shell("find cache -path '*debuginfod_client/*'"), "");
    }

    fn cached(&self) -> String {
        format!("cache/debuginfod_client/{}/debuginfo", self.build_id)
    }

    /// A server that sends the debug file, with `headers`.
    fn server(&self, headers: &str) -> Server {
        let (body, headers) = (self.debug_file.clone(), headers.to_owned());
        Server::start(move |stream| send(stream, "200 OK", &headers, &body))
    }
}

struct Server {
    /// `127.0.0.1:PORT`
    address: String,
    /// The head of each request so far, in lower case.
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    fn start(mut answer: impl FnMut(&TcpStream) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, requests) =
            (listener.local_addr().unwrap().to_string(), Arc::<Mutex<Vec<_>>>::default());
        let log = requests.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: String =
                    lines.take_while(|line| !line.is_empty()).map(|line| line + "\n").collect();
                log.lock().unwrap().push(head.to_lowercase());
                answer(&stream);
            }
        });
        Self { address, requests }
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn send(mut stream: &TcpStream, status: &str, headers: &str, body: &[u8]) {
    let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\n{headers}\r\n");
    // The client may have hung up, and the test then looks at why.
    let _ = stream.write_all(&[head.as_bytes(), body].concat());
}

#[test]
fn a_server_is_a_url_a_host_and_port_or_a_folder() {
    let subject = Subject::new();
    let (server, lacking) =
        (subject.server(""), Server::start(|stream| send(stream, "404 Not Found", "", b"")));
    subject.check_fetched(&format!("http://{}/ {}", lacking.address, server.address), &[]);
    let request = format!("get /buildid/{}/debuginfo ", subject.build_id);
    assert!(lacking.requests()[0].starts_with(&request) && server.requests()[0].starts_with(&request));
    subject.scratch.shell("mv served 'my files'");
    let folder = subject.scratch.path("my%20files/");
    subject.check_fetched(&format!("file://{0}absent file://{0}", folder.display()), &[]);
}

#[test]
fn a_busy_server_is_asked_again_and_a_wrong_file_is_not_kept() {
    let subject = Subject::new();
    let busy = Server::start(|stream| send(stream, "503 Busy", "", b""));
    subject.check_refused(&busy.address, &[], "503");
    subject.check_refused(&busy.address, &[("DEBUGINFOD_RETRY_LIMIT", "0")], "503");
    assert_eq!(busy.requests().len(), 3 + 1);

    let (body, mut cuts) = (subject.debug_file.clone(), [100, 0].into_iter());
    let flaky = Server::start(move |stream| {
        let length = format!("Content-Length: {}\r\n", body.len());
        send(stream, "200 OK", &length, &body[..body.len() - cuts.next().unwrap()]);
    });
    subject.check_fetched(&flaky.address, &[]);
    let wrong = Server::start(|stream| send(stream, "200 OK", "", b"<html>"));
    subject.check_refused(&wrong.address, &[], "not the one with build ID");
}

#[test]
fn a_file_over_the_size_limit_is_not_used() {
    let subject = Subject::new();
    let size = subject.debug_file.len();
    let (exact, less) = (size.to_string(), (size - 1).to_string());
    let (announcing, silent) = (subject.server(&format!("Content-Length: {size}\r\n")), subject.server(""));
    let folder = format!("file://{}", subject.scratch.path("served").display());
    for url in [&announcing.address, &silent.address, &folder] {
        subject.check_refused(url, &[("DEBUGINFOD_MAXSIZE", &less)], "larger than DEBUGINFOD_MAXSIZE");
        subject.check_fetched(url, &[("DEBUGINFOD_MAXSIZE", &exact)]);
    }
    assert!(silent.requests()[0].contains(&format!("x-debuginfod-maxsize: {less}\n")));
    subject.check_refused(&silent.address, &[("DEBUGINFOD_MAXSIZE", "1M")], "not a whole number");
    let unlimited = [("DEBUGINFOD_MAXSIZE", "0"), ("DEBUGINFOD_TIMEOUT", "-1"), ("DEBUGINFOD_MAXTIME", "0")];
    subject.check_fetched(&silent.address, &unlimited);
}

#[test]
fn a_slow_server_is_given_up() {
    let subject = Subject::new();
    // It reads until the client hangs up.
    let mute = || Server::start(|mut stream| drop(std::io::copy(&mut stream, &mut std::io::sink())));
    let endless = |bytes_at_once: usize| {
        Server::start(move |mut stream| {
            send(stream, "200 OK", "", b"");
            while stream.write_all(&vec![0; bytes_at_once]).is_ok() {
                std::thread::sleep(Duration::from_millis(100));
            }
        })
    };
    for server in [mute(), endless(10)] {
        subject.check_refused(&server.address, &[("DEBUGINFOD_TIMEOUT", "1")], "DEBUGINFOD_TIMEOUT, 1 s");
    }
    for server in [mute(), endless(200_000)] {
        subject.check_refused(&server.address, &[("DEBUGINFOD_MAXTIME", "1")], "DEBUGINFOD_MAXTIME, 1 s");
    }
}

#[test]
fn the_headers_file_goes_with_each_request() {
    let subject = Subject::new();
    let server = subject.server("");
    subject.check_refused(&server.address, &[("DEBUGINFOD_HEADERS_FILE", "headers")], "cannot read headers");
    subject.scratch.write("headers", "Authorization: Bearer a:b\n \n\nno colon\nX-Team: tracing");
    subject.check_fetched(&server.address, &[("DEBUGINFOD_HEADERS_FILE", "headers")]);
    let [request] = &server.requests()[..] else { panic!("{:?}", server.requests()) };
    assert!(request.contains("\nauthorization: bearer a:b\n") && request.contains("\nx-team: tracing\n"));
}

/// elfutils' own client says where the cache is, and reads what probedex put there.
#[test]
fn the_cache_is_shared_with_elfutils() {
    let subject = Subject::new();
    let lacking = Server::start(|stream| send(stream, "404 Not Found", "", b""));
    let server = subject.server("");
    let elsewhere = subject.scratch.path("elsewhere").display().to_string();
    let cases = [
        ("", None),
        ("", Some(("DEBUGINFOD_CACHE_PATH", elsewhere.as_str()))),
        ("", Some(("XDG_CACHE_HOME", ""))),
        ("home/.debuginfod_client_cache", None),
    ];
    for (folder, variable) in cases {
        let reset = || subject.scratch.shell(&format!("rm -rf cache home elsewhere; mkdir -p home {folder}"));
        let (variable, args) = (variable.as_slice(), ["debuginfo", &subject.build_id]);
        let find = |server: &Server| subject.run("debuginfod-find", &args, &server.address, variable);
        reset();
        let path = find(&server).ok();
        subject.ask(&lacking.address, variable).ok();
        reset();
        // elfutils notes this miss with an empty file.
        find(&lacking).fails(1, &[]);
        subject.ask(&server.address, variable).ok();
        assert_eq!(find(&lacking).ok(), path);
    }
    assert_eq!(lacking.requests().len(), cases.len());
}

#[test]
fn a_download_removes_only_debug_files_that_went_unused() {
    let subject = Subject::new();
    subject.scratch.write("cache/debuginfod_client/max_unused_age_s", "7200\n");
    for (name, hours) in
        [("aa/debuginfo", 3), ("aa/executable", 3), ("bb/debuginfo", 1), ("mine/debuginfo", 3)]
    {
        let path = subject.scratch.write(&format!("cache/debuginfod_client/{name}"), "bytes");
        let read_at =
            std::fs::FileTimes::new().set_accessed(SystemTime::now() - Duration::from_secs(hours * 3600));
        std::fs::File::open(path).unwrap().set_times(read_at).unwrap();
    }
    subject.ask(&subject.server("").address, &[]).ok();
    let left = subject.scratch.shell("cd cache/debuginfod_client; ls aa/* bb/* mine/*");
    assert_eq!(left, "aa/executable\nbb/debuginfo\nmine/debuginfo\n");
}

const EC_KEY: &str = "ec -pkeyopt ec_paramgen_curve:P-256";

/// Makes `NAME.key` and a self-signed `NAME/cert`, and returns the header with which a server would send
/// that key's signature of the debug file. The layout is the kernel's `struct signature_v2_hdr`.
fn signature_header(subject: &Subject, name: &str, key: &str, form: &str) -> String {
    subject.scratch.shell(&format!(
        "mkdir {name}; openssl req -x509 -nodes -subj /CN={name} -newkey {key} -keyout {name}.key -outform {form} -out {name}/cert
         openssl dgst -sha256 -sign {name}.key -out signature served/buildid/*/debuginfo"
    ));
    let signature = std::fs::read(subject.scratch.path("signature")).unwrap();
    format!("X-DEBUGINFOD-IMASIGNATURE: 03020400000000{:04x}{}\r\n", signature.len(), hex::encode(&signature))
}

#[test]
fn under_ima_enforcing_only_a_file_with_a_trusted_signature_is_used() {
    let subject = Subject::new();
    let enforcing = |server: &Server| format!("ima:enforcing http://{} ima:ignore", server.address);
    let trust = [("DEBUGINFOD_IMA_CERT_PATH", "absent:ec:rsa:")];
    let by_ec = signature_header(&subject, "ec", EC_KEY, "DER");
    let by_rsa = signature_header(&subject, "rsa", "rsa:2048", "PEM");
    let by_stranger = signature_header(&subject, "stranger", EC_KEY, "PEM");
    let (signed, unsigned) = (subject.server(&by_ec), subject.server(""));
    subject.check_fetched(&enforcing(&signed), &trust);
    subject.check_fetched(&enforcing(&subject.server(&by_rsa)), &trust);

    subject.check_refused(&enforcing(&unsigned), &trust, "has no IMA signature");
    subject.check_refused(&enforcing(&subject.server(&by_stranger)), &trust, "fits no certificate");
    subject.check_refused(
        &enforcing(&signed),
        &[("DEBUGINFOD_IMA_CERT_PATH", "absent")],
        "needs a certificate",
    );
    let longer = [&subject.debug_file[..], b"!"].concat();
    let altered = Server::start(move |stream| send(stream, "200 OK", &by_ec, &longer));
    subject.check_refused(&enforcing(&altered), &trust, "fits no certificate");
    let folder = format!("ima:enforcing file://{}", subject.scratch.path("served").display());
    subject.check_refused(&folder, &trust, "has no IMA signature");
    subject.check_fetched(&format!("{} {}", enforcing(&altered), unsigned.address), &trust);

    // Neither the file nor the index that was made from it outlasts the policy that let it in.
    subject.ask(&format!("http://{}", unsigned.address), &trust).ok();
    subject.ask(&enforcing(&unsigned), &trust).fails(1, &["has no IMA signature"]);
    // A signed file replaces it, and is then good without the server.
    subject.ask(&enforcing(&signed), &trust).ok();
    let asked = unsigned.requests().len();
    subject.scratch.shell("rm -r cache/probedex");
    subject.ask(&enforcing(&unsigned), &trust).ok();
    assert_eq!(unsigned.requests().len(), asked);
}

#[test]
fn https_trusts_the_hosts_certificates() {
    let subject = Subject::new();
    subject.scratch.shell(&format!(
        "mkdir roots; openssl req -x509 -nodes -subj /CN=ca -newkey {EC_KEY} -keyout ca.key -out roots/ca.pem
         openssl req -x509 -nodes -subj /CN=server -newkey {EC_KEY} -keyout key -out cert -CA roots/ca.pem -CAkey ca.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE; openssl rehash roots"
    ));
    // It serves its folder until its stdin is closed, which a failed test does too.
    let program = "import http.server as web, os, ssl, sys, threading
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain('cert', 'key')
os.chdir('served')
server = web.HTTPServer(('127.0.0.1', 0), web.SimpleHTTPRequestHandler)
server.socket = context.wrap_socket(server.socket, server_side=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()";
    let mut command = subject.scratch.command("python3");
    command.args(["-c", program]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = command.spawn().unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let url = format!("https://127.0.0.1:{port}");
    subject.check_refused(&url, &[], "certificate");
    subject.check_fetched(&url, &[("SSL_CERT_FILE", "roots/ca.pem")]);
    subject.check_fetched(&url, &[("SSL_CERT_DIR", "roots")]);
    server.wait().unwrap();
}

/// The indexer has the program mapped when it asks for the debug file, so the server can pick the moment.
#[test]
fn an_input_that_changes_while_it_is_indexed_gives_a_message_and_no_index() {
    let subject = Subject::new();
    subject.scratch.shell("cp app original; mkdir out");
    let index_after = |change: &'static str| {
        subject.scratch.shell("cp original app; touch -d yesterday app; rm -rf cache");
        let (mut shell, body) = (subject.scratch.command("sh"), subject.debug_file.clone());
        shell.args(["-ec", change]);
        let server = Server::start(move |stream| {
            Run::of(&mut shell).ok();
            send(stream, "200 OK", "", &body);
        });
        subject.run(crate::support::binary(), &["index", "app", "-o", "out/app.db"], &server.address, &[])
    };
    for change in [": > app", "truncate -s 100 app", "cp original app"] {
        index_after(change).fails(1, &["app: it changed while it was being indexed"]);
        assert_eq!(subject.scratch.shell("ls -A out"), "");
    }
    index_after("cp original new; mv new app").ok();
}
