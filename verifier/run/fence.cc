#include "verifier/run/fence.h"

#include <fmt/core.h>
#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "rules/paths.h"

namespace evpack::verifier {
namespace {

using google::protobuf::Message;
using google::protobuf::util::MessageDifferencer;

// Docker's default set, none of which reaches past a container's own namespaces.
constexpr auto kContainedCapabilities = std::to_array<std::string_view>(
    {"CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL",
     "CAP_MKNOD", "CAP_NET_BIND_SERVICE", "CAP_NET_RAW", "CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP",
     "CAP_SETUID", "CAP_SYS_CHROOT"});

class FirstReport : public MessageDifferencer::Reporter {
 public:
  using Path = std::vector<MessageDifferencer::SpecificField>;

  void ReportAdded(const Message& /*a*/, const Message& /*b*/, const Path& path) override {
    Note(path);
  }
  void ReportDeleted(const Message& /*a*/, const Message& /*b*/, const Path& path) override {
    Note(path);
  }
  void ReportModified(const Message& /*a*/, const Message& /*b*/, const Path& path) override {
    Note(path);
  }

  std::optional<std::string> field;

 private:
  void Note(const Path& path) {
    // An unknown field is either ignorable, or has already left the claims unproven.
    if (field || path.back().field == nullptr) return;
    std::vector<std::string> steps;
    for (const auto& step : path) {
      steps.emplace_back(step.field->name());
      if (step.index >= 0) steps.back() += fmt::format("[{}]", step.index);
    }
    field = Join(steps, ".");
  }
};

std::string Rebase(std::string_view path, const std::string& from, const std::string& to) {
  if (path.size() <= from.size()) return to;
  if (from != "/") path.remove_prefix(from.size());
  return (to == "/" ? "" : to) + std::string(path);
}

}  // namespace

std::optional<std::string> FirstDifference(const Message& a, const Message& b) {
  FirstReport report;
  MessageDifferencer differencer;
  for (const auto* type : {v1::Rule::descriptor(), v1::Unmodelled::descriptor(),
                           v1::Relay::descriptor(), v1::Mount::descriptor()}) {
    differencer.IgnoreField(type->FindFieldByName("origin"));
  }
  differencer.ReportDifferencesTo(&report);
  differencer.Compare(a, b);
  return report.field;
}

std::vector<Draft> WaysOut(const v1::Fence& fence, const std::string& subject) {
  std::vector<Draft> ways;
  const auto add = [&](const std::string& what, const std::string& fix) {
    ways.push_back({fmt::format("the sandbox of {} {}", subject, what), fix});
  };
  const auto unread = [&](const std::string& part) {
    add("has no reading of " + part, "read " + part + " back into its fence");
  };

  if (!fence.has_filesystem() || fence.filesystem().mounts().empty()) unread("its mounts");
  for (const v1::Mount& mount : fence.filesystem().mounts()) {
    const bool on_host = mount.backing() == v1::Mount::HOST || mount.backing() == v1::Mount::SOCKET;
    if (mount.backing() == v1::Mount::BACKING_UNSPECIFIED ||
        (on_host && !rules::IsCleanPath(mount.host_path()))) {
      unread("what lies behind " + mount.path() + Where(mount.origin()));
    }
  }

  const v1::Privileges& privileges = fence.privileges();
  if (!privileges.has_privileged()) unread("its privileges");
  if (privileges.privileged()) add("is privileged", "run it unprivileged");
  std::vector<std::string> capabilities;
  for (const std::string& capability : privileges.capabilities()) {
    if (std::ranges::count(kContainedCapabilities, capability) == 0)
      capabilities.push_back(capability);
  }
  if (!capabilities.empty() && !privileges.privileged()) {
    add("holds " + Join(capabilities, ", ") + ", which can lead out", "drop these capabilities");
  }
  for (const std::string& device : privileges.devices()) {
    add("has the host's device " + device, "remove the device");
  }

  const v1::Isolation& own = fence.isolation();
  if (!own.has_pid() || !own.has_network() || !own.has_mount() || !own.has_ipc()) {
    unread("its namespaces");
  } else {
    for (const auto& [name, isolated] : {std::pair{"pid", own.pid()},
                                         {"network", own.network()},
                                         {"mount", own.mount()},
                                         {"ipc", own.ipc()}}) {
      if (!isolated) add(fmt::format("shares the host's {} namespace", name), "give it its own");
    }
  }

  for (const v1::Unmodelled& setting : fence.unmodelled()) {
    add("has a setting that cannot be modelled: " + setting.what() + Where(setting.origin()),
        "remove the setting");
  }
  return ways;
}

const v1::Mount* MountAt(const v1::Fence& fence, std::string_view path) {
  const v1::Mount* deepest = nullptr;
  for (const v1::Mount& mount : fence.filesystem().mounts()) {
    if (rules::IsWithin(path, mount.path()) &&
        (deepest == nullptr || mount.path().size() >= deepest->path().size())) {
      deepest = &mount;
    }
  }
  return deepest;
}

std::string PathInside(const v1::Mount& mount, std::string_view host_path) {
  return Rebase(host_path, mount.host_path(), mount.path());
}

bool IsOutsideOutputs(const v1::Fence& fence, std::string_view path, const Policy& policy) {
  const v1::Mount* mount = MountAt(fence, path);
  return mount != nullptr && mount->backing() == v1::Mount::HOST &&
         !policy.IsOutput(Rebase(path, mount->path(), mount->host_path()));
}

bool WritesToHost(const v1::Mount& mount) {
  return mount.backing() == v1::Mount::HOST && (!mount.has_writable() || mount.writable());
}

std::string Where(const v1::Origin& origin) {
  if (origin.file().empty()) return "";
  if (origin.line() == 0) return fmt::format(" ({})", origin.file());
  return fmt::format(" ({}:{})", origin.file(), origin.line());
}

v1::Fence WhatIsDrilled(const v1::Fence& fence) {
  v1::Fence part;
  if (!fence.enforcers().empty()) *part.add_enforcers() = fence.enforcers(0);
  if (fence.has_privileges()) *part.mutable_privileges() = fence.privileges();
  if (fence.has_isolation()) *part.mutable_isolation() = fence.isolation();
  return part;
}

}  // namespace evpack::verifier
