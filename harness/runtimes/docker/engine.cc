#include "harness/runtimes/docker/engine.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "format/base64.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

constexpr unsigned kNoSuchObject = 404;

std::string FindEngineSocket() {
  constexpr std::string_view kScheme = "unix://";
  const char* variable = std::getenv("DOCKER_HOST");
  const std::string host = variable && *variable ? variable : "unix:///var/run/docker.sock";
  if (!host.starts_with(kScheme)) {
    Fail("$DOCKER_HOST must be unix://PATH: only an engine on this machine can be watched");
  }
  std::error_code error;
  std::string path = std::filesystem::canonical(host.substr(kScheme.size()), error);
  if (error) {
    Fail("{}: no Docker engine here ({}); start one, or set $DOCKER_HOST", Printable(host),
         error.message());
  }
  return path;
}

// The parser's own message would quote the text, which may hold a secret.
nlohmann::json ParseEngineAnswer(const std::string& body) {
  nlohmann::json parsed = nlohmann::json::parse(body, nullptr, false);
  if (!parsed.is_object()) Fail("the Docker engine's answer is not a JSON object");
  return parsed;
}

HttpHead AskForStat(const DockerEngine& engine, const std::string& container,
                    const std::string& path) {
  return engine
      .Send(
          fmt::format("HEAD /containers/{}/archive?path={}", container, DockerEngine::Escape(path)))
      .AwaitHead();
}

nlohmann::json StatInHead(const HttpHead& head) {
  const std::vector<std::string_view> stats = head.Values("x-docker-container-path-stat");
  if (stats.empty()) return nullptr;
  return nlohmann::json::parse(format::FromBase64(stats.front()).value_or(""), nullptr, false);
}

}  // namespace

// This first call also sets up the static tables of Beast and of At, so that no later fork can
// find one half made.
DockerEngine::DockerEngine() : socket_(FindEngineSocket()) {
  const Json about = CallForObject("GET /version");
  version_ = TextAt(about, "/Version");
  const std::string product = TextAt(about, "/Components/0/Name");
  podman_ = product == "Podman Engine";
  if (!podman_ && product != "Engine") {
    Fail(
        "{}: this engine{} is neither Docker nor Podman, so its fences cannot be read; set "
        "$DOCKER_HOST to the socket of one of those",
        Printable(socket_), product.empty() ? "" : " (" + Printable(product) + ")");
  }
}

Fd DockerEngine::Process() const {
  ucred peer{};
  socklen_t size = sizeof peer;
  getsockopt(Send("GET /_ping").fd(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  std::string folder = fmt::format("/proc/{}", peer.pid);
  std::map<std::string, int> threads_in;
  int most = 0;
  std::error_code error;
  for (std::filesystem::directory_iterator thread(folder + "/task", error), end;
       !error && thread != end; thread.increment(error)) {
    std::error_code unseen;
    const std::string where =
        std::filesystem::read_symlink(thread->path() / "ns/net", unseen).native() +
        std::filesystem::read_symlink(thread->path() / "ns/mnt", unseen).native();
    if (unseen || ++threads_in[where] <= most) continue;
    most = threads_in[where];
    folder = thread->path();
  }
  return Fd(open(folder.c_str(), O_PATH | O_CLOEXEC));
}

EngineCall DockerEngine::Send(std::string_view request, std::string_view body,
                              std::string_view type) const {
  return {socket_, request, body, type};
}

std::string DockerEngine::BodyOf(std::string body, unsigned status,
                                 std::string_view request) const {
  if (status / 100 == 2) return body;
  Fail("{}: the Docker engine refused {}: {}", Printable(socket_), request,
       Printable(TextAt(Json::parse(body, nullptr, false), "/message")));
}

std::string DockerEngine::Call(std::string_view request, std::string_view body,
                               std::string_view type) const {
  EngineCall call = Send(request, body, type);
  const unsigned status = call.AwaitHead().status;
  return BodyOf(call.AwaitBody(), status, request);
}

DockerEngine::Json DockerEngine::CallForObject(std::string_view request,
                                               std::string_view body) const {
  return ParseEngineAnswer(Call(request, body));
}

std::optional<DockerEngine::Json> DockerEngine::Inspect(const std::string& target) const {
  const std::string request = "GET " + target;
  EngineCall call = Send(request);
  const unsigned status = call.AwaitHead().status;
  if (status == kNoSuchObject) return std::nullopt;
  std::string body = call.AwaitBody();
  // Podman gives another status if the container is removed while it answers.
  if (podman_ && status / 100 != 2) {
    const std::string cause = TextAt(Json::parse(body, nullptr, false), "/cause");
    if (cause == "no such container" || cause == "container has already been removed")
      return std::nullopt;
  }
  return std::make_optional(ParseEngineAnswer(BodyOf(std::move(body), status, request)));
}

std::optional<DockerEngine::Json> DockerEngine::FindContainer(const std::string& id) const {
  return Inspect("/containers/" + Escape(id) + "/json");
}

std::optional<DockerEngine::Json> DockerEngine::InspectContainer(const std::string& id) const {
  return Inspect(fmt::format("{}/containers/{}/json", podman_ ? kPodmanApi : "", Escape(id)));
}

std::optional<DockerEngine::Json> DockerEngine::InspectNetwork(const std::string& id) const {
  return Inspect(podman_ ? fmt::format("{}/networks/{}/json", kPodmanApi, Escape(id))
                         : "/networks/" + Escape(id));
}

DockerEngine::Json DockerEngine::StatIn(const std::string& container,
                                        const std::string& path) const {
  const HttpHead head = AskForStat(*this, container, path);
  if (head.status == kNoSuchObject) return nullptr;
  Json about = StatInHead(head);
  if (!about.is_object()) Fail("the engine does not show {}", Printable(path));
  return about;
}

std::optional<int64_t> DockerEngine::ModifiedIn(const std::string& container,
                                                std::string path) const {
  // For a link, the engine gives the end of the whole chain.
  for (int look = 0; look < 2; ++look) {
    const Json about = StatInHead(AskForStat(*this, container, path));
    if (about.is_null()) return std::nullopt;
    path = TextAt(about, "/linkTarget");
    // Podman follows the chain itself, and names a target for every file.
    if (path.empty() || podman_) return ParseTime(TextAt(about, "/mtime"));
  }
  return std::nullopt;
}

bool DockerEngine::ResolverOffLoopbackSince(int64_t wall_ns) const {
  const Fd process = Process();
  const Fd name(openat(process.get(), "comm", O_RDONLY | O_CLOEXEC));
  // Anything else that listens is a proxy, whose files say nothing of the engine's.
  const std::string listener = name ? Reread(name, "the engine's name") : "";
  if (listener != "dockerd\n" && listener != "systemd\n") return false;
  const Fd root(openat(process.get(), "root", O_PATH | O_CLOEXEC));
  const Fd file = OpenInRoot(root, "etc/resolv.conf", O_RDONLY);
  if (!file) return false;
  const std::string text = Reread(file, "the engine's resolv.conf");
  struct stat about {};
  return fstat(file.get(), &about) == 0 &&
         about.st_ctim.tv_sec * kSecond + about.st_ctim.tv_nsec < wall_ns &&
         text.find("127.") == text.npos && text.find("::1") == text.npos;
}

std::string DockerEngine::Escape(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool plain = std::isalnum(byte) != 0 || c == '-' || c == '_' || c == '.';
    escaped += plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

const DockerEngine::Json& DockerEngine::At(const Json& object, const std::string& pointer) {
  static const Json absent;
  const Json::json_pointer place(pointer);
  return object.contains(place) ? object.at(place) : absent;
}

std::string DockerEngine::TextAt(const Json& object, const std::string& pointer) {
  const Json& member = At(object, pointer);
  return member.is_string() ? member.get<std::string>() : "";
}

}  // namespace evpack::harness
