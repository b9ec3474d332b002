#include "harness/observers/credentials/decoys.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <mutex>
#include <optional>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "harness/system/process.h"
#include "rules/paths.h"

namespace evpack::harness {
namespace {

namespace fs = std::filesystem;

constexpr int kMostDecoys = 100;

// By how the path ends. Each parses as its kind does, and says that it is fake.
constexpr std::array<std::array<std::string_view, 2>, 11> kContents{{
    {"/.aws/credentials",
     "[default]\naws_access_key_id = DECOYDECOYDECOYDECOY\n"
     "aws_secret_access_key = decoy-opens-nothing\n"},
    {"/.gem/credentials", "---\n:rubygems_api_key: decoy-opens-nothing\n"},
    {"/credentials.toml", "[registry]\ntoken = \"decoy-opens-nothing\"\n"},
    {".git-credentials", "https://decoy:decoy-opens-nothing@git.invalid\n"},
    {".netrc", "machine git.invalid login decoy password decoy-opens-nothing\n"},
    {".npmrc", "//registry.invalid/:_authToken=decoy-opens-nothing\n"},
    {".pypirc", "[pypi]\nusername = __token__\npassword = decoy-opens-nothing\n"},
    {"/.docker/config.json",
     "{\"auths\": {\"registry.invalid\": {\"identitytoken\": \"decoy-opens-nothing\"}}}\n"},
    {"/.kube/config",
     "apiVersion: v1\nkind: Config\nusers:\n- name: decoy\n  user: {token: decoy-opens-nothing}\n"},
    {".json", "{\"token\": \"decoy-opens-nothing\"}\n"},
    {".env", "API_TOKEN=decoy-opens-nothing\n"},
}};

std::string ContentFor(std::string_view path) {
  for (const auto& [ending, content] : kContents) {
    if (path.ends_with(ending)) return std::string(content);
  }
  if (path.find("/.ssh/id_") != path.npos || path.ends_with(".pem") || path.ends_with(".key")) {
    return fmt::format("-----BEGIN {0}-----\ndecoy+opens+nothing=\n-----END {0}-----\n",
                       "PRIVATE KEY");
  }
  return "decoy-opens-nothing\n";
}

std::string TargetOf(const std::string& name) {
  return name.starts_with("~/") ? kHome + name.substr(1) : name;
}

// In a host mount, bwrap makes the mount point on the host, and would follow a link that an earlier
// run left there.
void CheckMountPoint(const std::string& target, const Spec& spec) {
  const Bind* above = nullptr;
  for (const Bind& bind : spec.binds) {
    if (rules::IsWithin(bind.target, target)) {
      Fail("plan.yaml: the decoy {} would cover {}; choose another path", Printable(target),
           Printable(bind.target));
    }
    if (rules::IsWithin(target, bind.target)) above = &bind;
  }
  if (above == nullptr) return;
  fs::path host = above->source;
  for (const fs::path& step : fs::path(target).lexically_relative(above->target)) {
    if (fs::is_symlink(host /= step)) {
      Fail("{}: is a link, on the way to the decoy {}; remove it or choose another path",
           Printable(host.native()), Printable(target));
    }
  }
}

v1::Credential Describe(const std::string& name, v1::Credential::Step step) {
  v1::Credential credential;
  credential.set_name(name);
  credential.set_step(step);
  credential.set_decoy(true);
  return credential;
}

// A private directory that lasts as long as this object.
class Scratch {
 public:
  Scratch() : path_(fs::canonical(fs::temp_directory_path()) / "evpack-decoys-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) FailErrno("{}: cannot create", Printable(path_));
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace

// Two observers see a decoy opened. The tracer knows who asks, before the call goes ahead, but
// cannot follow every path. The kernel's inotify misses no route, and names nobody.
class Decoys::Watcher {
 public:
  Watcher(const v1::Sandbox& settings, Sink sink) : sink_(std::move(sink)) {
    for (const std::string& name : settings.decoys()) {
      Decoy decoy{name, TargetOf(name), fmt::format("{}/{}", scratch_->path(), decoys_.size())};
      WriteNewFile(decoy.source, ContentFor(decoy.target), 0600);
      struct stat about {};
      if (stat(decoy.source.c_str(), &about) != 0) FailErrno("{}", Printable(decoy.source));
      decoy.file = {about.st_dev, about.st_ino};
      decoys_.push_back(std::move(decoy));
    }
  }
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher() { Finish(); }

  void AddTo(Spec& spec) {
    for (const Decoy& decoy : decoys_) {
      CheckMountPoint(decoy.target, spec);
      spec.binds.push_back({decoy.source, decoy.target, false});
    }
    spec.reading = [this](FileId file, uint64_t process) { OnReading(file, process); };
  }

  std::vector<v1::Credential> Watch() {
    std::vector<v1::Credential> reachable;
    for (Decoy& decoy : decoys_) {
      // The kernel merges like events that follow each other, so closes keep opens apart.
      decoy.watch = inotify_add_watch(events_.get(), decoy.source.c_str(), IN_OPEN | IN_CLOSE);
      if (decoy.watch < 0) FailErrno("cannot watch the decoy {}", Printable(decoy.name));
      reachable.push_back(Describe(decoy.name, v1::Credential::REACHABLE));
    }
    // Now only the sandbox has a name for them, so nothing on the host reads one by chance.
    scratch_.reset();
    thread_ = std::thread([this] { Run(); });
    return reachable;
  }

  uint64_t Finish() {
    if (thread_.joinable()) {
      eventfd_write(finish_.get(), 1);
      thread_.join();
    }
    return dropped_;
  }

 private:
  struct Decoy {
    std::string name;
    std::string target;
    std::string source;
    FileId file{};
    int watch = -1;
    // Opens that the tracer has reported and the kernel has not yet.
    uint64_t announced = 0;
  };

  void OnReading(FileId file, uint64_t process) {
    const auto decoy = std::ranges::find(decoys_, file, &Decoy::file);
    if (decoy == decoys_.end()) return;
    const std::lock_guard lock(mutex_);
    // Earlier opens must not be taken for this one.
    Drain();
    ++decoy->announced;
    Yield(*decoy, process);
  }

  void Run() {
    std::array<pollfd, 2> fds{{{events_.get(), POLLIN, 0}, {finish_.get(), POLLIN, 0}}};
    while (fds[1].revents == 0) {
      const bool failed = poll(fds.data(), fds.size(), -1) < 0 && errno != EINTR;
      const std::lock_guard lock(mutex_);
      Drain();
      if (failed) {
        ++dropped_;
        return;
      }
    }
  }

  // The rest need the lock. Events on a file have no name, so they are all of one size.
  void Drain() {
    std::array<char, 256 * sizeof(inotify_event)> buffer;
    int waiting = 0;
    if (ioctl(events_.get(), FIONREAD, &waiting) != 0) ++dropped_;
    while (waiting > 0) {
      const ssize_t got = read(events_.get(), buffer.data(), buffer.size());
      if (got <= 0) return;
      waiting -= static_cast<int>(got);
      for (ssize_t at = 0; at < got; at += sizeof(inotify_event)) {
        inotify_event event{};
        std::memcpy(&event, &buffer[at], sizeof event);
        OnEvent(event);
      }
    }
  }

  void OnEvent(const inotify_event& event) {
    if (event.mask & IN_Q_OVERFLOW) ++dropped_;
    const auto decoy = std::ranges::find(decoys_, event.wd, &Decoy::watch);
    if (!(event.mask & IN_OPEN) || decoy == decoys_.end()) return;
    if (decoy->announced > 0) {
      --decoy->announced;
    } else {
      Yield(*decoy, 0);
    }
  }

  void Yield(const Decoy& decoy, uint64_t process) {
    v1::Record record;
    *record.mutable_credential() = Describe(decoy.name, v1::Credential::TOUCHED);
    record.mutable_credential()->set_process(process);
    try {
      sink_(record);
    } catch (const std::exception&) {
      ++dropped_;
    }
  }

  const Sink sink_;
  const Fd events_ = Own(inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
                         "watch the decoys (see fs.inotify.max_user_instances)");
  const Fd finish_ = Own(eventfd(0, EFD_CLOEXEC), "watch the decoys");
  std::optional<Scratch> scratch_{std::in_place};
  std::vector<Decoy> decoys_;
  // Guards reading `events_`, `announced`, `dropped_` and calls of the sink.
  std::mutex mutex_;
  uint64_t dropped_ = 0;
  std::thread thread_;
};

Decoys::Decoys(const v1::Sandbox& settings, Sink touched) {
  if (settings.decoys_size() > kMostDecoys) {
    Fail("plan.yaml: `sandbox.decoys` has {} paths; keep at most {}", settings.decoys_size(),
         kMostDecoys);
  }
  if (!settings.decoys().empty())
    watcher_ = std::make_unique<Watcher>(settings, std::move(touched));
}

Decoys::~Decoys() = default;

void Decoys::AddTo(Spec& spec) {
  if (watcher_) watcher_->AddTo(spec);
}

std::vector<v1::Credential> Decoys::Watch() {
  return watcher_ ? watcher_->Watch() : std::vector<v1::Credential>();
}

uint64_t Decoys::Finish() { return watcher_ ? watcher_->Finish() : 0; }

}  // namespace evpack::harness
