#include "harness/runtimes/docker/own/compose_client.h"

#include <poll.h>
#include <spawn.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/error.h"
#include "base/text.h"
#include "harness/system/environment.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

constexpr size_t kComposeLinesShown = 12;
constexpr int kComposePauseMilliseconds = 200;

std::vector<char*> PointersTo(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

// In a process group of its own, since `docker` starts Compose as another process.
pid_t SpawnClient(std::vector<std::string> words, std::vector<std::string> environment,
                  const std::array<Fd, 3>& streams) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (size_t i = 0; i < streams.size(); ++i) {
    posix_spawn_file_actions_adddup2(&actions, streams[i].get(), static_cast<int>(i));
  }
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
  pid_t child = -1;
  const int error = posix_spawnp(&child, "docker", &actions, &attributes, PointersTo(words).data(),
                                 PointersTo(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    Fail("--compose needs `docker compose`, and `docker` cannot be run ({}); install both",
         std::generic_category().message(error));
  }
  return child;
}

std::string LastLinesOf(const std::string& text) {
  const std::vector<std::string_view> lines = Split(Trim(text), '\n');
  return Join({lines.end() - static_cast<ptrdiff_t>(std::min(lines.size(), kComposeLinesShown)),
               lines.end()},
              "\n");
}

}  // namespace

ComposeClient::ComposeClient(const DockerEngine& engine, std::string project,
                             std::vector<std::string> environment, int interrupt)
    : project_(std::move(project)), environment_(std::move(environment)), interrupt_(interrupt) {
  // A context could lead to another engine than the one that is watched.
  std::erase_if(environment_, [](const std::string& variable) {
    return NameOf(variable) == "DOCKER_HOST" || NameOf(variable) == "DOCKER_CONTEXT";
  });
  environment_.push_back("DOCKER_HOST=unix://" + engine.socket());
  // Podman builds by itself. Compose would pull a BuildKit to run in it.
  if (engine.podman() && !ValueOf("DOCKER_BUILDKIT", environment_)) {
    environment_.emplace_back("DOCKER_BUILDKIT=0");
  }
}

std::string ComposeClient::Run(const std::vector<std::string>& files,
                               const std::vector<std::string>& words, const std::string& input,
                               const std::function<void()>& meanwhile) const {
  std::vector<std::string> command{"docker", "compose", "--project-name", project_};
  for (const std::string& file : files) command.push_back("--file=" + file);
  command.insert(command.end(), words.begin(), words.end());
  const std::array streams{MemoryFile(input), MemoryFile(), MemoryFile()};
  const pid_t child = SpawnClient(std::move(command), environment_, streams);

  const Fd process = OpenProcess(child);
  std::array<pollfd, 2> events{{{process.get(), POLLIN, 0}, {interrupt_, POLLIN, 0}}};
  while (poll(events.data(), events.size(), kComposePauseMilliseconds) <= 0) {
    if (meanwhile) meanwhile();
  }
  const bool interrupted = events.front().revents == 0;
  if (interrupted) kill(-child, SIGKILL);
  const int status = Reap(child);
  if (interrupted) Fail("the run was stopped before it began");
  if (status == 0) return Reread(streams[1], "Compose's output");
  const std::string errors = Reread(streams[2], "Compose's errors");
  if (errors.find("unknown flag: --project-name") != errors.npos) {
    Fail(
        "--compose needs `docker compose`, which this `docker` lacks; install Compose 2.21 or "
        "later");
  }
  Fail("`docker compose {}` failed:\n{}", words.front(), LastLinesOf(errors));
}

}  // namespace evpack::harness
