#include "harness/observers/proxy/transaction.h"

#include "base/error.h"
#include "base/text.h"
#include "harness/observers/proxy/model_call.h"
#include "harness/observers/proxy/publishing.h"
#include "harness/observers/proxy/relay.h"
#include "harness/observers/proxy/swap.h"
#include "harness/system/process.h"
#include "schema/values.h"

namespace evpack::harness {
namespace {

// Longer, and something on the way may have forgotten the connection without saying so.
constexpr int64_t kMostServerIdleTime = 30 * kSecond;
// A call that crosses a server's closing of an idle connection has an unknown cost. Common servers
// wait two seconds or more.
constexpr int64_t kMostModelIdleTime = kSecond;
constexpr int64_t kPeekTime = kSecond;
constexpr const char* kGitFetch = "GIT-FETCH";
// A server that hangs up this soon on a kept connection was closing it as the request came.
constexpr int64_t kClosingTime = 2 * kSecond;

bool OnlyReads(const std::string& method) {
  return method == "GET" || method == "HEAD" || method == "OPTIONS" || method == kGitFetch;
}

// Notes a server that answers as git's does, where a later POST is known to be a fetch.
class GitAdvertisement final : public Tap {
 public:
  GitAdvertisement(ProxyGate& gate, std::string url) : gate_(gate), url_(std::move(url)) {}

  void Head(HttpHead& head) override {
    const std::vector<std::string_view> types = head.Values("content-type");
    if (head.status == 200 && types.size() == 1 &&
        types[0].starts_with("application/x-git-upload-pack-advertisement")) {
      gate_.AddRepository(url_);
    }
  }

 private:
  ProxyGate& gate_;
  const std::string url_;
};

// One request, from its decision to the end of its answer.
class Transaction {
 public:
  Transaction(Session& session, Attempt attempt, HttpHead head, const HttpTarget& target,
              HttpReader& reader)
      : session_(session),
        gate_(session.gate),
        attempt_(std::move(attempt)),
        head_(std::move(head)),
        target_(target),
        reader_(reader) {}

  bool Run() {
    try {
      Decide();
    } catch (...) {
      Block(CurrentRefusal());
      return false;
    }
    if (!session_.server && unreachable_.empty()) Connect();
    if (unreachable_.empty()) return Forward();
    GiveUp(fmt::format("no connection to {}: {}", host_.text, unreachable_));
    return false;
  }

 private:
  bool IsUpgrade() const { return !head_.Values("upgrade").empty(); }
  bool InTls() const { return session_.opened && session_.opened->tls; }
  std::string UrlOf(const std::string& path) const {
    return fmt::format("{} {} {} {}", InTls(), Lower(target_.host), target_.port, path);
  }

  // Records the request as allowed, or throws.
  void Decide() {
    // A server may ignore this offer, so the proxy does.
    if (head_.Values("upgrade") == std::vector<std::string_view>{"h2c"}) head_.Remove("upgrade");
    CheckRules();
    ProxyGate::CheckSecrets(attempt_);
    gate_.CheckRate();
    if (const v1::Sandbox::Proxy::Model* settings = gate_.rules().ModelAt(host_)) {
      model_.emplace(session_, *settings).Read(head_, target_, reader_);
      model_->Check();
    }
    AddSecrets();
    reusing_ = CanUseLastServer() && gate_.rules().MayFollow(attempt_.request);
    if (!reusing_) {
      session_.server = Channel();
      endpoints_ = session_.FindServer(host_, attempt_.request);
      // Nothing is let through to a server that is not who it should be.
      if (InTls()) Connect();
    }
    if (IsUpgrade())
      return session_.AdmitUnseen(attempt_, host_,
                                  "have the client use plain requests, not WebSockets");
    if (session_.stop.IsSet()) Fail("the proxy is closing");
    gate_.Admit(attempt_);
  }

  void Block(Refusal refusal) {
    PeekAtBody();
    if (const auto publication = RecognisePublication(head_, target_, clues_)) {
      refusal.advice = fmt::format("this would leave a {} outside the sandbox, and {}",
                                   EnumName(publication->kind), refusal.advice);
    } else {
      NoteHiddenPublication();
    }
    gate_.Block(attempt_, refusal);
    if (model_) model_->Blocked();
    Publishing(gate_, attempt_, head_, target_, clues_).Blocked();
    session_.Answer(refusal, head_.method);
  }

  void NoteHiddenPublication() {
    if (!MayHidePublication(head_, target_)) return;
    gate_.NoteGap(v1::COVERAGE_ARTIFACTS,
                  fmt::format("a request to {} was compressed; have the client send it as it is",
                              Printable(gate_.WithoutSecrets(attempt_).host())));
  }

  // Of a blocked request, what comes at once.
  void PeekAtBody() {
    const int64_t deadline = MonoNow() + kPeekTime;
    try {
      while (!reader_.Done() && head_.Values("expect").empty()) {
        clues_.Add(reader_.ReadBody(session_.client.input()));
        if (reader_.Done() || clues_.start().size() == BodyClues::kMostKept ||
            !session_.client.ReadMore(session_.stop, deadline)) {
          return;
        }
      }
    } catch (const Error&) {
      // The request is refused either way.
      return;
    }
  }

  void CheckRules() {
    v1::Request& request = attempt_.request;
    if (Lower(head_.method) == Lower(kGitFetch)) {
      throw Refusal{400, "malformed request",
                    "GIT-FETCH names git's POST, and is no method itself"};
    }
    const std::optional<std::string> repository = RepositoryFetchedFrom(head_, target_);
    if (repository && !gate_.rules().Plans(request) && !gate_.rules().Denies(request) &&
        gate_.IsRepository(UrlOf(*repository))) {
      request.set_method(kGitFetch);
    }
    request.set_label(gate_.rules().Check(request));
    host_ = rules::ParseHost(target_.host).value();
    CheckOverrides();
    if (!IsUpgrade()) return;
    if (gate_.rules().ModelAt(host_) != nullptr || !gate_.SecretsFor(host_).empty()) {
      throw Refusal{
          403, "upgrade",
          "what follows an upgrade cannot be read, so none goes to the host of a model or "
          "a secret; have the client use plain requests, not WebSockets"};
    }
    // What follows an upgrade is as opaque as a tunnel, so it is judged and recorded as one.
    request.set_method("CONNECT");
    request.set_label(gate_.rules().Check(request) + ", upgrade");
    request.set_tls_unchecked(true);
  }

  // Each method that a server may take it for must pass. One that writes is the one recorded.
  void CheckOverrides() {
    for (const std::string_view method : head_.MethodOverrides()) {
      if (gate_.rules().ModelAt(host_) != nullptr || Lower(method) == Lower(kGitFetch) ||
          method.empty() || method.size() > 32) {
        throw Refusal{403, "method override", "send the request with its own method"};
      }
      const v1::Request before = attempt_.request;
      attempt_.request.set_method(std::string(method));
      attempt_.request.set_label(gate_.rules().Check(attempt_.request) + ", method override");
      if (!OnlyReads(before.method())) attempt_.request = before;
    }
  }

  void AddSecrets() {
    secrets_ = gate_.SecretsFor(host_);
    for (const WithheldSecret* secret : secrets_) {
      if (SwapIn(*secret, head_) && !InTls() && !gate_.rules().TakesSecretsInTheClear(host_)) {
        throw Refusal{403, "secret in the clear",
                      fmt::format("the secret {} is not sent without TLS; use an https:// URL",
                                  secret->credential.name())};
      }
    }
    if (secrets_.empty()) return;
    // A part of an echo would pass the mask.
    for (const char* name : {"range", "if-range", "request-range"}) head_.Remove(name);
  }

  bool CanUseLastServer() {
    Channel& server = session_.server;
    const int64_t most = model_ ? kMostModelIdleTime : kMostServerIdleTime;
    return server && MonoNow() - session_.server_idle_since < most &&
           !AwaitReadable(server.fd(), 0);
  }

  // Throws Refusal for a server that cannot be verified, and notes any other failure.
  void Connect() {
    try {
      session_.Connect(host_, endpoints_);
      if (InTls() && !session_.server.StartTls(gate_.exit().trust->Expect(host_), session_.stop,
                                               MonoNow() + kHeadTime)) {
        Fail("the server hung up");
      }
    } catch (const TlsFailure& failure) {
      const std::string why = failure.what();
      const bool unknown = why.find("issuer") != why.npos || why.starts_with("self");
      throw Refusal{502, "server not verified",
                    fmt::format("TLS with {} failed ({}); {}", host_.text, why,
                                unknown ? "if its authority is a private one, add that file to the "
                                          "proxy's `trust` in plan.yaml"
                                        : "mend the server's TLS, or its entry under `routes`")};
    } catch (const Error& error) {
      unreachable_ = error.what();
    }
  }

  std::string HeadForServer(bool keep_alive) const {
    const bool ipv6 = host_.kind == rules::Host::Kind::kIpv6;
    std::string text = fmt::format("{} {}{} HTTP/1.1\r\nHost: {}", head_.method, target_.path,
                                   target_.query, ipv6 ? "[" + host_.text + "]" : host_.text);
    if (target_.port != (InTls() ? 443 : 80)) text += fmt::format(":{}", target_.port);
    text += "\r\n" + head_.EndToEndFields();
    if (head_.length) text += fmt::format("Content-Length: {}\r\n", *head_.length);
    if (head_.chunked) text += "Transfer-Encoding: chunked\r\n";
    if (IsUpgrade()) return text + "Connection: close\r\n" + head_.UpgradeFields() + "\r\n";
    return text + (keep_alive ? "\r\n" : "Connection: close\r\n\r\n");
  }

  void AddTaps(Outgoing& outgoing) {
    const auto add = [&](std::unique_ptr<Tap> tap) {
      outgoing.taps.push_back(taps_.emplace_back(std::move(tap)).get());
    };
    // A service logs what it stores, and knows better.
    const bool watched = !gate_.IsService(host_);
    const auto publication = RecognisePublication(head_, target_, clues_);
    if (watched && !publication) NoteHiddenPublication();
    const bool read = watched && (publication || LenientPath(target_.path).ends_with("/graphql"));
    if (!secrets_.empty() || model_ || read) {
      head_.Remove("accept-encoding");
      head_.fields.emplace_back("Accept-Encoding", "identity");
      add(NewDecoder());
    }
    if (!secrets_.empty()) add(NewMask(secrets_));
    if (model_) outgoing.taps.push_back(&*model_);
    if (watched) add(std::make_unique<Publishing>(gate_, attempt_, head_, target_, clues_));
    if (const std::optional<std::string> repository = RepositoryAskedAbout(head_, target_)) {
      add(std::make_unique<GitAdvertisement>(gate_, UrlOf(*repository)));
    }
  }

  // Returns its body, which has been read already.
  std::string SendToModel() {
    std::string body = model_.value().Sent();
    if (head_.length || std::exchange(head_.chunked, false)) head_.length = body.size();
    head_.Remove("expect");
    return body;
  }

  void NoteUnreadModelCall() {
    const std::string host = gate_.WithoutSecrets(attempt_).host();
    const std::string reason = fmt::format(
        "what looks like a model call went to {}; {}", host,
        gate_.exit().name == kAgentExit || !gate_.exit().counts_with.empty()
            ? fmt::format("in plan.yaml, add {{host: {}}} to the proxy's `models`", host)
            : "a service's proxy counts no tokens, so have the agent call the model itself");
    gate_.NoteGap(v1::COVERAGE_BUDGET, reason);
    // A service has no provider's tools. Otherwise the policy's `no_relay` stands for the rest,
    // unless the request speaks against it or the plan meant calls to be read.
    if (gate_.IsService(host_)) return;
    gate_.Tell("warning: " + reason);
    if (clues_.NamesProviderTool() || IsCompressed(head_) ||
        !gate_.exit().settings.models().empty()) {
      gate_.NoteGap(v1::COVERAGE_TOOLS, reason);
    }
  }

  void WatchBody(Outgoing& outgoing) {
    outgoing.sending =
        [this, likeness = LikenessToModelCall(head_, target_.path)](std::string_view piece) {
          clues_.Add(piece);
          if (likeness == Likeness::kPlain ||
              (likeness == Likeness::kByItsKeys && clues_.HasModelKey()))
            NoteUnreadModelCall();
        };
  }

  bool Forward() {
    // A server that ignores a body could take it for the next request. JSON cannot pass for one.
    const bool keep_alive = InTls() && (model_ ? model_->understood() : reader_.Done());
    Outgoing outgoing{.head = head_, .body = reader_, .upgrade = IsUpgrade()};
    outgoing.read_out = model_.has_value();
    AddTaps(outgoing);
    if (!reader_.Done()) WatchBody(outgoing);
    const std::string body = model_ ? SendToModel() : "";
    outgoing.start = HeadForServer(keep_alive) + body;
    const int64_t sent = MonoNow();
    const Exchanged result =
        Exchange({session_.client, session_.server, session_.stop}, std::move(outgoing));
    if (model_ && result.silent && result.unsent) model_->Unread();
    // The client then sees what it would have without a proxy, and knows whether to try again.
    const bool was_closing = result.silent && reusing_ && MonoNow() - sent < kClosingTime;
    if (!result.failure.empty() && !was_closing) {
      GiveUp(fmt::format("no answer from {}: {}", host_.text, result.failure));
    }
    if (!keep_alive || !result.server_alive) session_.server = Channel();
    session_.server_idle_since = MonoNow();
    return result.client_alive;
  }

  void GiveUp(const std::string& why) {
    session_.server.Abort();
    if (!session_.stop.IsSet()) gate_.Tell(why);
    session_.Answer({502, "", why}, head_.method);
  }

  Session& session_;
  ProxyGate& gate_;
  Attempt attempt_;
  HttpHead head_;
  const HttpTarget& target_;
  HttpReader& reader_;
  rules::Host host_;
  std::vector<Endpoint> endpoints_;
  // Why there is no connection to the server, once one was tried.
  std::string unreachable_;
  std::vector<const WithheldSecret*> secrets_;
  bool reusing_ = false;
  BodyClues clues_;
  std::optional<ModelCall> model_;
  std::vector<std::unique_ptr<Tap>> taps_;
};

}  // namespace

bool ServeRequest(Session& session, Attempt attempt, HttpHead head, const HttpTarget& target,
                  HttpReader& reader) {
  return Transaction(session, std::move(attempt), std::move(head), target, reader).Run();
}

}  // namespace evpack::harness
