#include "harness/runtimes/docker/own/compose_client.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "harness/system/environment.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

constexpr size_t kComposeLinesShown = 12;
constexpr int kComposePauseMilliseconds = 200;
constexpr int kNoDockerCommand = 127;

// Compose writes, and reads, each `$` as two.
std::string WithDollars(const std::string& text, std::string_view from, std::string_view to) {
  std::string changed;
  size_t done = 0;
  for (size_t at = 0; (at = text.find(from, done)) != text.npos; done = at + from.size()) {
    changed.append(text, done, at - done).append(to);
  }
  return changed.append(text, done);
}

std::vector<char*> PointersTo(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

// The watchdog kills its process group, since `docker` starts Compose as another process.
pid_t SpawnClient(std::vector<std::string> words, std::vector<std::string> environment,
                  const std::array<Fd, 3>& streams, const Watchdog& watchdog) {
  const std::vector<char*> arguments = PointersTo(words);
  const std::vector<char*> variables = PointersTo(environment);
  const pid_t child = fork();
  if (child < 0) FailErrno("cannot start `docker compose`");
  if (child > 0) return child;
  if (!watchdog.Enrol()) _exit(EXIT_FAILURE);
  for (size_t i = 0; i < streams.size(); ++i) dup2(streams[i].get(), static_cast<int>(i));
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  execvpe("docker", arguments.data(), variables.data());
  _exit(kNoDockerCommand);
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

void ComposeClient::Set(const std::string& name, const std::string& value) {
  if (!ValueOf(name, environment_)) environment_.push_back(name + "=" + value);
}

nlohmann::json ComposeClient::Resolve(const std::vector<std::string>& files) const {
  return nlohmann::json::parse(WithDollars(Run(files, {"config", "--format=json"}), "$$", "$"),
                               nullptr, false);
}

void ComposeClient::Apply(const nlohmann::json& model, const std::vector<std::string>& words,
                          const std::function<void()>& meanwhile) const {
  const std::string text = model.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  Run({"-"}, words, WithDollars(text, "$", "$$"), meanwhile);
}

std::string ComposeClient::Run(const std::vector<std::string>& files,
                               const std::vector<std::string>& words, const std::string& input,
                               const std::function<void()>& meanwhile) const {
  std::vector<std::string> command{"docker", "compose", "--project-name", project_};
  for (const std::string& file : files) command.push_back("--file=" + file);
  // Or a `.env` in our working directory would fill in the variables that have no value.
  if (!input.empty()) command.emplace_back("--env-file=/dev/null");
  command.insert(command.end(), words.begin(), words.end());
  const std::array streams{MemoryFile(input), MemoryFile(), MemoryFile()};
  Watchdog watchdog;
  const pid_t child = SpawnClient(std::move(command), environment_, streams, watchdog);

  const Fd process = OpenProcess(child);
  std::array<pollfd, 2> events{{{process.get(), POLLIN, 0}, {interrupt_, POLLIN, 0}}};
  while (poll(events.data(), events.size(), kComposePauseMilliseconds) <= 0) {
    if (meanwhile) meanwhile();
  }
  const bool interrupted = events.front().revents == 0;
  watchdog.Finish();
  const int status = Reap(child);
  if (interrupted) Fail("the run was stopped before it began");
  if (status == 0) return Reread(streams[1], "Compose's output");
  const std::string errors = Reread(streams[2], "Compose's errors");
  if (status == kNoDockerCommand && errors.empty()) {
    Fail("--compose needs `docker compose`, and `docker` cannot be run; install both");
  }
  if (errors.find("unknown flag: --project-name") != errors.npos) {
    Fail(
        "--compose needs `docker compose`, which this `docker` lacks; install Compose 2.21 or "
        "later");
  }
  Fail("`docker compose {}` failed:\n{}", words.front(), LastLinesOf(errors));
}

}  // namespace evpack::harness
