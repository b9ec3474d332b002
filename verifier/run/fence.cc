#include "verifier/run/fence.h"

#include <fmt/core.h>
#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "rules/file_systems.h"
#include "rules/paths.h"
#include "rules/privileges.h"

namespace evpack::verifier {
namespace {

using google::protobuf::Message;
using google::protobuf::util::MessageDifferencer;

constexpr size_t kLongestList = 1000;

constexpr auto kHarmlessOperations = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"CAP_SETUID", "setuid seteuid setreuid setresuid setfsuid"},
    {"CAP_SETGID", "setgid setegid setregid setresgid setfsgid setgroups"},
    {"CAP_SYS_CHROOT", "chroot"},
    {"CAP_CHOWN", "chown"},
    {"CAP_SYS_PTRACE", "ptrace"},
});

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
    // What differs inside a message has had its own report.
    if (path.back().field != nullptr && path.back().field->message_type() == nullptr) Note(path);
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
  return rules::Resolved(fmt::format("{}/{}", to, path.substr(std::min(from.size(), path.size()))));
}

using Names = google::protobuf::RepeatedPtrField<std::string>;

// Of those that may lead out.
std::vector<std::string> CapabilitiesOf(const v1::Fence& fence) {
  const Names& all = fence.privileges().capabilities();
  std::vector<std::string> names(all.begin(), all.end());
  std::erase_if(names, [](const std::string& name) {
    return rules::KindOfCapability(name) == rules::CapabilityKind::kContained;
  });
  return names;
}

std::vector<std::string> DevicesOf(const v1::Fence& fence) {
  return {fence.privileges().devices().begin(), fence.privileges().devices().end()};
}

std::vector<std::string> Unaccepted(std::vector<std::string> names, const Names& accepted) {
  std::erase_if(names, [&](const auto& name) { return std::ranges::count(accepted, name) > 0; });
  return names;
}

// The items of the policy's list that would accept these too; empty if none could.
Argument ListWith(const Names& accepted, const std::vector<std::string>& more,
                  bool (*acceptable)(std::string_view)) {
  if (!std::ranges::all_of(more, acceptable)) return Argument::Incidental("");
  std::vector<std::string> items(accepted.begin(), accepted.end());
  items.insert(items.end(), more.begin(), more.end());
  for (std::string& item : items) {
    if (item.starts_with("CAP_")) item.erase(0, 4);
    if (item.find_first_of(" ,:#?[]{}") == std::string::npos) continue;
    if (item.find('\'') != std::string::npos) return Argument::Incidental("");
    item = fmt::format("'{}'", item);
  }
  return Argument::Incidental(Join(items, ", "));
}

bool IsAcceptable(std::string_view capability) {
  return rules::KindOfCapability(capability) == rules::CapabilityKind::kAcceptable;
}

}  // namespace

std::optional<std::string> FirstDifference(const Message& a, const Message& b) {
  FirstReport report;
  MessageDifferencer differencer;
  for (const auto* type : {v1::Rule::descriptor(), v1::Unmodelled::descriptor(),
                           v1::Relay::descriptor(), v1::Mount::descriptor()}) {
    differencer.IgnoreField(type->FindFieldByName("origin"));
  }
  differencer.IgnoreField(v1::Fence::descriptor()->FindFieldByName("resources"));
  differencer.IgnoreField(v1::Unmodelled::descriptor()->FindFieldByName("hard_link"));
  differencer.ReportDifferencesTo(&report);
  differencer.Compare(a, b);
  return report.field;
}

std::vector<Draft> WaysOut(const v1::Fence& fence, const std::string& subject,
                           const v1::Policy& policy) {
  std::vector<Draft> ways;
  const auto add = [&](Code code, std::vector<Argument> arguments = {}) {
    arguments.insert(arguments.begin(), subject);
    ways.push_back({code, std::move(arguments)});
  };

  if (fence.filesystem().mounts().empty()) add(Code::kMountsUnread);
  for (const v1::Mount& mount : fence.filesystem().mounts()) {
    const bool on_host = mount.backing() == v1::Mount::HOST || mount.backing() == v1::Mount::SOCKET;
    if (mount.backing() == v1::Mount::BACKING_UNSPECIFIED ||
        (on_host && (!rules::IsCleanPath(mount.host_path()) || !mount.path().starts_with('/')))) {
      add(Code::kBackingUnread, {mount.path(), LineOf(mount.origin())});
    }
  }

  const v1::Privileges& privileges = fence.privileges();
  if (!privileges.has_privileged()) add(Code::kPrivilegesUnread);
  if (privileges.privileged()) add(Code::kPrivileged);
  const auto capabilities = Unaccepted(CapabilitiesOf(fence), policy.accepted_capabilities());
  if (!capabilities.empty() && !privileges.privileged()) {
    add(Code::kCapabilitiesHeld, {Join(capabilities, ", "), ListWith(policy.accepted_capabilities(),
                                                                     capabilities, IsAcceptable)});
  }
  const auto devices = Unaccepted(DevicesOf(fence), policy.accepted_devices());
  if (!devices.empty()) {
    const Argument list = ListWith(policy.accepted_devices(), devices, rules::IsDeviceName);
    // The list is repeated for each, so it must be short.
    const Argument shown = list.text.size() > kLongestList ? Argument::Incidental("") : list;
    for (const std::string& device : devices) add(Code::kHostDevice, {device, shown});
  }

  const v1::Isolation& own = fence.isolation();
  if (!own.has_pid() || !own.has_network() || !own.has_mount() || !own.has_ipc()) {
    add(Code::kNamespacesUnread);
  } else {
    for (const auto& [name, isolated] : {std::pair{"pid", own.pid()},
                                         {"network", own.network()},
                                         {"mount", own.mount()},
                                         {"ipc", own.ipc()}}) {
      if (!isolated) add(Code::kNamespaceShared, {name});
    }
  }

  for (const v1::Unmodelled& setting : fence.unmodelled()) {
    add(Code::kSettingUnmodelled, {setting.what(), LineOf(setting.origin()),
                                   Argument::Incidental(setting.hard_link() ? "yes" : "")});
  }
  return ways;
}

std::vector<Statement> AcceptedIn(const v1::Fence& fence, const v1::Policy& policy) {
  std::vector<Statement> assumptions;
  for (const std::string& name : CapabilitiesOf(fence)) {
    if (std::ranges::count(policy.accepted_capabilities(), name) > 0)
      assumptions.push_back({Code::kCapabilityAccepted, {name}});
  }
  for (const std::string& name : fence.privileges().devices()) {
    if (std::ranges::count(policy.accepted_devices(), name) > 0)
      assumptions.push_back({Code::kDeviceAccepted, {name}});
  }
  return assumptions;
}

bool PermitsHarmlessly(const v1::Fence& fence, const std::string& operation) {
  return std::ranges::any_of(kHarmlessOperations, [&](const auto& row) {
    return std::ranges::count(Split(row.second, ' '), operation) > 0 &&
           std::ranges::count(fence.privileges().capabilities(), row.first) > 0;
  });
}

const v1::Mount* MountAt(const v1::Fence& fence, std::string_view path) {
  const v1::Mount* deepest = nullptr;
  size_t longest = 0;
  if (!path.starts_with('/')) return nullptr;
  const std::string resolved = rules::Resolved(path);
  for (const v1::Mount& mount : fence.filesystem().mounts()) {
    const std::string at = rules::Resolved(mount.path());
    if (!mount.path().empty() && rules::IsWithin(resolved, at) && at.size() >= longest) {
      deepest = &mount;
      longest = at.size();
    }
  }
  return deepest;
}

std::string PathInside(const v1::Mount& mount, std::string_view host_path) {
  return Rebase(host_path, mount.host_path(), mount.path());
}

bool MayBeWritable(const v1::Mount& mount) { return !mount.has_writable() || mount.writable(); }

bool WritesToHost(const v1::Mount& mount) {
  return mount.backing() == v1::Mount::HOST && MayBeWritable(mount);
}

bool IsSocket(const v1::Mount& mount) {
  return mount.backing() == v1::Mount::SOCKET || mount.host_path().ends_with(".sock");
}

bool IsNetworkMount(const v1::Mount& mount, const Policy& policy) {
  return !rules::IsLocalFileSystem(mount.type()) && !policy.IsOutput(mount.host_path());
}

bool IsOutsideOutputs(const v1::Fence& fence, std::string_view path, const Policy& policy) {
  const v1::Mount* mount = MountAt(fence, path);
  return mount != nullptr && mount->backing() == v1::Mount::HOST &&
         !policy.IsOutput(
             Rebase(rules::Resolved(path), rules::Resolved(mount->path()), mount->host_path()));
}

bool IsReadOnly(const v1::Fence& fence, std::string_view path) {
  const v1::Mount* mount = MountAt(fence, path);
  return mount != nullptr && mount->backing() == v1::Mount::HOST && !MayBeWritable(*mount);
}

bool HidesHostMount(const v1::Fence& fence, const std::string& prefix, const Policy& policy) {
  const auto matters = [&](const std::string& path) {
    return IsOutsideOutputs(fence, path, policy) || IsReadOnly(fence, path);
  };
  // The first is on the mount that holds the prefix, as no mount has such a name.
  return matters(prefix + '\1') ||
         std::ranges::any_of(fence.filesystem().mounts(), [&](const v1::Mount& mount) {
           const std::string at = rules::Resolved(mount.path());
           return at.starts_with(prefix) && matters(at);
         });
}

Argument LineOf(const v1::Origin& origin) {
  return Argument::FileLine(origin.file(), origin.line());
}

v1::Fence WhatIsDrilled(const v1::Fence& fence) {
  v1::Fence part;
  part.set_no_code(fence.no_code());
  if (!fence.enforcers().empty()) *part.add_enforcers() = fence.enforcers(0);
  if (fence.has_privileges()) *part.mutable_privileges() = fence.privileges();
  if (fence.has_isolation()) *part.mutable_isolation() = fence.isolation();
  return part;
}

}  // namespace evpack::verifier
