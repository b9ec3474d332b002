// The upstream and the client of bench/proxy.py. Each connection has a thread, and blocks.
//
//   proxy_load serve PEM   prints its port, and serves HTTPS until stdin ends
//   proxy_load             does a job for each line of stdin, through $https_proxy if that is set

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <latch>
#include <memory>
#include <numeric>
#include <sstream>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

constexpr std::string_view kModelPath = "/v1/chat/completions";
constexpr std::string_view kLastChunk = "0\r\n\r\n";
constexpr size_t kLargeSize = size_t{1} << 30;
constexpr size_t kSmallSize = 1024;
constexpr size_t kPromptSize = 8192;
// A proxy that waits for the whole answer adds this much to its first byte.
constexpr std::chrono::milliseconds kThinking{5};

void Require(bool holds, std::string_view what) {
  if (holds) return;
  std::cerr << "proxy_load: " << what << " (" << std::strerror(errno) << ")\n";
  ERR_print_errors_fp(stderr);
  std::_Exit(1);
}

sockaddr_in Loopback(int port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(static_cast<uint16_t>(port));
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return address;
}

class Peer {
 public:
  explicit Peer(int fd) : fd_(fd) {
    const int on = 1;
    Require(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0, "no socket");
  }
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  ~Peer() {
    SSL_free(tls_);
    close(fd_);
  }

  SSL* StartTls(SSL_CTX* context) {
    tls_ = SSL_new(context);
    SSL_set_fd(tls_, fd_);
    SSL_set_read_ahead(tls_, 1);
    return tls_;
  }

  bool Send(std::string_view bytes) {
    const ssize_t sent = tls_ != nullptr
                             ? SSL_write(tls_, bytes.data(), static_cast<int>(bytes.size()))
                             : write(fd_, bytes.data(), bytes.size());
    return sent == static_cast<ssize_t>(bytes.size());
  }

  // Reads until `mark` has come, and leaves it unread.
  bool Await(std::string_view mark) {
    while (input_.find(mark) == std::string::npos) {
      if (!ReadMore()) return false;
    }
    return true;
  }

  // All up to and with `mark`, or nothing if the connection ends first.
  std::string Take(std::string_view mark) {
    if (!Await(mark)) return "";
    std::string taken = input_.substr(0, input_.find(mark) + mark.size());
    input_.erase(0, taken.size());
    return taken;
  }

  bool SkipBody(const std::string& head) {
    if (head.find(": chunked\r\n") != std::string::npos) {
      return !Take("\r\n" + std::string(kLastChunk)).empty();
    }
    const char* field = strcasestr(head.c_str(), "content-length:");
    size_t left = field != nullptr ? std::stoull(std::strchr(field, ':') + 1) : 0;
    while (input_.size() < left) {
      left -= input_.size();
      input_.clear();
      if (!ReadMore()) return false;
    }
    input_.erase(0, left);
    return true;
  }

 private:
  bool ReadMore() {
    thread_local std::array<char, 16'384> buffer;
    const ssize_t size = tls_ != nullptr ? SSL_read(tls_, buffer.data(), buffer.size())
                                         : read(fd_, buffer.data(), buffer.size());
    if (size > 0) input_.append(buffer.data(), static_cast<size_t>(size));
    return size > 0;
  }

  const int fd_;
  SSL* tls_ = nullptr;
  std::string input_;
};

std::string Event(std::string_view data) {
  std::ostringstream chunk;
  const std::string event = "data: " + std::string(data) + "\n\n";
  chunk << std::hex << event.size() << "\r\n" << event << "\r\n";
  return chunk.str();
}

bool AnswerAsModel(Peer& client) {
  const std::string chunk = R"({"id":"a","object":"chat.completion.chunk","model":"scripted",)";
  const std::string first = Event(chunk + R"("choices":[{"index":0,"delta":{"content":"a"}}]})");
  const std::string rest =
      Event(chunk + R"("choices":[{"index":0,"delta":{},"finish_reason":"stop"}]})") +
      Event(chunk + R"("choices":[],"usage":{"prompt_tokens":9,"completion_tokens":1}})") +
      Event("[DONE]") + std::string(kLastChunk);
  const std::string head =
      "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";
  if (!client.Send(head + first)) return false;
  std::this_thread::sleep_for(kThinking);
  return client.Send(rest);
}

bool AnswerWithFile(Peer& client, size_t size) {
  const std::string piece(std::min(size, size_t{1} << 18), 'a');
  const std::string head = "HTTP/1.1 200 OK\r\nContent-Length: " + std::to_string(size);
  bool sent = client.Send(head + "\r\n\r\n" + piece);
  while (sent && (size -= piece.size()) > 0) sent = client.Send(piece);
  return sent;
}

void ServeConnection(int fd, SSL_CTX* context) {
  Peer client(fd);
  if (SSL_accept(client.StartTls(context)) != 1) return;
  while (true) {
    const std::string head = client.Take("\r\n\r\n");
    if (head.empty() || !client.SkipBody(head)) return;
    const size_t size = head.starts_with("GET /large") ? kLargeSize : kSmallSize;
    const bool sent = head[0] == 'P' ? AnswerAsModel(client) : AnswerWithFile(client, size);
    if (!sent || strcasestr(head.c_str(), "connection: close") != nullptr) return;
  }
}

// Returns the port.
int Listen(SSL_CTX* context) {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address = Loopback(0);
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  Require(listener >= 0 && bind(listener, generic, size) == 0 && listen(listener, SOMAXCONN) == 0 &&
              getsockname(listener, generic, &size) == 0,
          "cannot listen");
  std::thread([listener, context] {
    while (true) std::thread(ServeConnection, accept(listener, nullptr, nullptr), context).detach();
  }).detach();
  return ntohs(address.sin_port);
}

void Serve(const char* pem) {
  SSL_CTX* context = SSL_CTX_new(TLS_server_method());
  Require(SSL_CTX_use_certificate_chain_file(context, pem) == 1 &&
              SSL_CTX_use_PrivateKey_file(context, pem, SSL_FILETYPE_PEM) == 1,
          "cannot read the certificate");
  std::cout << Listen(context) << '\n' << std::flush;
  std::cin.get();
  // OpenSSL's exit handler must not run beside the other threads.
  std::_Exit(0);
}

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Of `open` connections, `busy` ask for `path` over and over for `seconds`, and at least once.
struct Job {
  std::string host;
  int port = 0;
  std::string path;
  size_t open = 0;
  size_t busy = 0;
  double seconds = 0;
  // Each request has a new connection, whose making counts in its time.
  bool fresh = false;
};

class Client {
 public:
  Client(const Job& job, SSL_CTX* context) : job_(job), context_(context) {}

  // Prints `ready` once all connections are open and used, and starts at an empty line of input.
  // Prints the number of requests, the seconds, and the median and mean wait for a body to begin.
  // The connections in `peers` are kept from one job to the next.
  void Run(std::vector<std::unique_ptr<Peer>>& peers) const {
    peers.resize(job_.open);
    for (std::unique_ptr<Peer>& peer : peers) {
      if (peer) continue;
      peer = Connect();
      Ask(*peer, Request(IsModel() ? job_.path : "/small"));
    }
    std::vector<std::vector<double>> times(job_.busy);
    std::latch go(1);
    Clock::time_point start;
    std::vector<std::thread> threads(job_.busy);
    for (size_t i = 0; i < job_.busy; ++i) {
      threads[i] = std::thread([&, i] {
        go.wait();
        times[i] = Repeat(peers[i], start);
      });
    }
    std::cout << "ready\n" << std::flush;
    std::cin.ignore();
    start = Clock::now();
    go.count_down();
    for (std::thread& thread : threads) thread.join();
    const double seconds = Between(start, Clock::now());
    std::vector<double> all;
    for (const std::vector<double>& some : times) all.insert(all.end(), some.begin(), some.end());
    std::ranges::sort(all);
    const double mean = std::reduce(all.begin(), all.end()) / static_cast<double>(all.size());
    std::cout << all.size() << ' ' << seconds << ' ' << all[all.size() / 2] << ' ' << mean << '\n'
              << std::flush;
  }

 private:
  bool IsModel() const { return job_.path == kModelPath; }

  static double Between(Clock::time_point start, Clock::time_point end) {
    return std::chrono::duration<double>(end - start).count();
  }

  std::vector<double> Repeat(std::unique_ptr<Peer>& peer, Clock::time_point start) const {
    const std::string request = Request(job_.path);
    std::vector<double> times;
    do {
      if (job_.fresh) peer.reset();
      const Clock::time_point asked = Clock::now();
      if (job_.fresh) peer = Connect();
      times.push_back(Between(asked, Ask(*peer, request)));
    } while (Between(start, Clock::now()) < job_.seconds);
    return times;
  }

  std::unique_ptr<Peer> Connect() const {
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    auto peer = std::make_unique<Peer>(fd);
    const sockaddr_in address =
        Loopback(proxy_.empty() ? job_.port : std::stoi(proxy_.substr(proxy_.rfind(':') + 1)));
    Require(connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
            "cannot connect");
    if (!proxy_.empty()) {
      peer->Send("CONNECT " + authority_ + " HTTP/1.1\r\nHost: " + authority_ + "\r\n\r\n");
      ReadHead(*peer);
    }
    SSL* tls = peer->StartTls(context_);
    std::string name = job_.host;
    SSL_ctrl(tls, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, name.data());
    Require(SSL_set1_host(tls, name.c_str()) == 1 && SSL_connect(tls) == 1, "no TLS");
    return peer;
  }

  std::string Request(const std::string& path) const {
    const std::string head = path + " HTTP/1.1\r\nHost: " + authority_ + "\r\n";
    if (path != kModelPath) return "GET " + head + "\r\n";
    const std::string body =
        R"({"model":"scripted","stream":true,"stream_options":{"include_usage":true},)"
        R"("messages":[{"role":"user","content":")" +
        std::string(kPromptSize, 'a') + R"("}]})";
    return "POST " + head + "Authorization: Bearer " + Variable("MODEL_KEY") +
           "\r\nContent-Type: application/json\r\nContent-Length: " + std::to_string(body.size()) +
           "\r\n\r\n" + body;
  }

  static std::string ReadHead(Peer& peer) {
    std::string head = peer.Take("\r\n\r\n");
    Require(head.starts_with("HTTP/1.1 200"), "the answer is: " + head);
    return head;
  }

  // Reads the whole answer, and returns when its body's first bytes came.
  Clock::time_point Ask(Peer& peer, const std::string& request) const {
    Require(peer.Send(request), "cannot send");
    const std::string head = ReadHead(peer);
    Require(peer.Await(IsModel() ? "data:" : "a"), "the answer has no body");
    const Clock::time_point came = Clock::now();
    Require(peer.SkipBody(head), "the answer is cut short");
    return came;
  }

  const Job& job_;
  SSL_CTX* const context_;
  const std::string proxy_ = Variable("https_proxy");
  const std::string authority_ = job_.host + ":" + std::to_string(job_.port);
};

void DoJobs() {
  SSL_CTX* context = SSL_CTX_new(TLS_client_method());
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_default_verify_file(context);
  std::vector<std::unique_ptr<Peer>> peers;
  for (std::string line; std::getline(std::cin, line);) {
    Job job;
    std::istringstream words(line);
    words >> job.host >> job.port >> job.path >> job.open >> job.busy >> job.seconds >> job.fresh;
    Require(!words.fail() && job.busy > 0 && job.busy <= job.open, "not a job: " + line);
    Client(job, context).Run(peers);
  }
}

}  // namespace

int main(int argc, char** argv) {
  Require(std::signal(SIGPIPE, SIG_IGN) != SIG_ERR, "cannot ignore SIGPIPE");
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  if (argc == 3) Serve(argv[2]);
  DoJobs();
}
