#include "harness/observers/proxy/tunnel.h"

#include "base/error.h"
#include "base/text.h"
#include "harness/observers/proxy/relay.h"
#include "harness/observers/proxy/wire.h"

namespace evpack::harness {
namespace {

// A client that is silent for this long is waiting for its server to speak first.
constexpr int64_t kGreetingTime = 20 * kSecond;
constexpr size_t kMaxHelloSize = 65'536;
constexpr size_t kLongestMethod = 24;
constexpr std::string_view kEstablished = "HTTP/1.1 200 Connection established\r\n\r\n";
// A fatal TLS alert, access_denied.
constexpr std::string_view kTlsDenied{"\x15\x03\x03\x00\x02\x02\x31", 7};

enum class Greeting : uint8_t { kNone, kTls, kSsh, kHttp, kOther };

// What a client's first bytes are, as far as they go.
Greeting GreetingOf(std::string_view bytes) {
  if (bytes.starts_with('\x16')) return Greeting::kTls;
  if (bytes.starts_with("SSH-")) return Greeting::kSsh;
  const size_t word =
      std::min(bytes.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ-"), bytes.size());
  if (word > kLongestMethod) return Greeting::kOther;
  if (word == bytes.size()) return Greeting::kNone;
  return word > 0 && bytes[word] == ' ' ? Greeting::kHttp : Greeting::kOther;
}

// RFC 4253: a version line, and SSH_MSG_DISCONNECT with a reason, which the client prints.
std::string SshRefusal(const std::string& reason) {
  constexpr uint32_t kHostNotAllowed = 1;
  const std::string message =
      '\1' + InNetworkOrder(kHostNotAllowed, 4) + WithLength(reason, 4) + WithLength("", 4);
  const size_t padding = 16 - (5 + message.size()) % 8;
  return "SSH-2.0-evpack\r\n" +
         WithLength(static_cast<char>(padding) + message + std::string(padding, '\0'), 4);
}

class TunnelRequest {
 public:
  TunnelRequest(Session& session, Attempt attempt, const HttpTarget& target)
      : session_(session), attempt_(std::move(attempt)), target_(target) {}

  bool Run() {
    try {
      if (!Decide()) return session_.opened.has_value();
    } catch (...) {
      const Refusal refusal = CurrentRefusal();
      session_.gate.Block(attempt_, refusal);
      Refuse(refusal);
      return false;
    }
    try {
      session_.Connect(host_, endpoints_);
    } catch (const Error& error) {
      const std::string why = fmt::format("no connection to {}: {}", host_.text, error.what());
      session_.gate.Tell(why);
      Refuse({502, "", why});
      return false;
    }
    Tunnel({session_.client, session_.server, session_.stop},
           std::string(established_ ? "" : kEstablished));
    return false;
  }

 private:
  // Returns whether it was let through unopened. An opened one is no request: those in it are.
  bool Decide() {
    const std::optional<rules::Host> host = rules::ParseHost(target_.host);
    opens_ = host && session_.gate.rules().Opens(*host, target_.port);
    if (!opens_) {
      attempt_.request.set_label(session_.gate.rules().Check(attempt_.request));
      ProxyGate::CheckSecrets(attempt_);
      session_.gate.CheckRate();
    }
    host_ = host.value();
    learns_ = session_.gate.rules().OpensToLearn(host_, target_.port);
    if (!opens_ && host_.kind != rules::Host::Kind::kName) {
      attempt_.request.set_tls_unchecked(true);
    } else if (!CheckGreeting()) {
      return false;
    }
    endpoints_ = session_.FindServer(host_, attempt_.request);
    session_.AdmitUnseen(attempt_, host_,
                         "in plan.yaml, give its entry of `allow` the `methods` that it needs");
    return true;
  }

  // Returns whether the bytes are to be passed on as they are.
  bool CheckGreeting() {
    // A client speaks only once it believes that it is connected.
    session_.Tell(kEstablished);
    established_ = true;
    ReadGreeting();
    if (greeting_ == Greeting::kTls && learns_) opens_ = true;
    if (greeting_ == Greeting::kNone && (opens_ || learns_)) return false;
    if (greeting_ == Greeting::kHttp) {
      session_.opened = {target_, host_, false};
      return false;
    }
    if (greeting_ == Greeting::kTls) {
      CheckServerName();
      if (opens_) OpenTls();
      return !opens_;
    }
    if (greeting_ != Greeting::kSsh || opens_) throw Unreadable();
    attempt_.request.set_tls_unchecked(true);
    return true;
  }

  Refusal Unreadable() const {
    if (opens_) {
      return {403, "not HTTP",
              "the plan has methods, paths, a secret or a model for this host, so only HTTP and "
              "HTTPS can go there"};
    }
    return {403, "no TLS server name",
            "a tunnel to a name must begin with TLS, HTTP or SSH from the client; for another "
            "protocol, allow and use the server's address"};
  }

  void ReadGreeting() {
    const int64_t deadline = MonoNow() + kGreetingTime;
    try {
      while ((greeting_ = GreetingOf(session_.client.input())) == Greeting::kNone &&
             session_.client.ReadMore(session_.stop, deadline)) {
      }
    } catch (const Error&) {
      if (!session_.stop.IsSet()) throw Unreadable();
    }
  }

  // Leaves the ClientHello in the client's input.
  std::string ReadServerName() {
    const int64_t deadline = MonoNow() + kHeadTime;
    const std::string& input = session_.client.input();
    ClientHelloReader hello;
    size_t used = 0;
    do {
      if (auto name = hello.Read(std::string_view(input).substr(used))) return std::move(*name);
      used = input.size();
    } while (used < kMaxHelloSize && session_.client.ReadMore(session_.stop, deadline));
    return "";
  }

  void CheckServerName() {
    std::string name = Lower(ReadServerName());
    if (name.ends_with('.')) name.pop_back();
    // In opened TLS, the name that the server is told is the proxy's own choice.
    if (name == host_.text || (name.empty() && opens_)) return;
    throw Refusal{403, name.empty() ? "no TLS server name" : "TLS server name differs",
                  "the client's TLS server name must be the host that it asked the proxy for"};
  }

  void OpenTls() {
    try {
      Tls tls = session_.gate.exit().authority->Impersonate(host_);
      handshaking_ = true;
      if (session_.client.StartTls(std::move(tls), session_.stop, MonoNow() + kHeadTime)) {
        session_.opened = {target_, host_, true};
      }
    } catch (const TlsFailure& failure) {
      throw Refusal{403, "TLS handshake failed",
                    fmt::format("TLS with the client failed ({}); have it use HTTP/1.1, and trust "
                                "the authorities in the file $SSL_CERT_FILE",
                                failure.what()),
                    0, /*incidental=*/true};
    } catch (const Error&) {
      // A spare connection that the end of the run cuts off has asked for nothing.
      if (!session_.stop.IsSet()) throw;
    }
  }

  void Refuse(const Refusal& refusal) {
    if (!established_) {
      session_.Answer(refusal, "CONNECT");
    } else if (greeting_ == Greeting::kSsh) {
      session_.Tell(SshRefusal("evpack proxy: " + refusal.advice));
    } else if (greeting_ != Greeting::kTls) {
      session_.Tell(fmt::format("evpack proxy: {}\r\n", refusal.advice));
    } else if (!handshaking_) {
      session_.Tell(kTlsDenied);
    }
  }

  Session& session_;
  Attempt attempt_;
  const HttpTarget& target_;
  rules::Host host_;
  std::vector<Endpoint> endpoints_;
  Greeting greeting_ = Greeting::kNone;
  bool opens_ = false;
  // It may pass unopened, as SSH must, but what can be read tells more.
  bool learns_ = false;
  // The client has been told that its tunnel is open.
  bool established_ = false;
  bool handshaking_ = false;
};

}  // namespace

bool ServeTunnel(Session& session, Attempt attempt, const HttpTarget& target) {
  return TunnelRequest(session, std::move(attempt), target).Run();
}

}  // namespace evpack::harness
