#include "harness/observers/credentials/credential_files.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "rules/paths.h"

namespace evpack::harness {
namespace {

// A policy can accept it as a report prints it.
std::string CredentialName(const std::string& path) {
  if (!rules::IsWithin(path, kHome)) return Printable(path);
  return "~" + Printable(path.substr(std::string_view(kHome).size()));
}

}  // namespace

SandboxView ViewOf(const v1::Fence& fence) {
  SandboxView view{.has_our_rights = false};
  for (const v1::Mount& mount : fence.filesystem().mounts()) {
    const bool host = mount.backing() == v1::Mount::HOST;
    view.mounts.push_back({host ? mount.host_path() : "", mount.path(), mount.writable()});
  }
  std::ranges::stable_sort(view.mounts, {}, &Bind::target);
  return view;
}

v1::Credential CredentialOf(const FoundCredential& found) {
  v1::Credential credential;
  credential.set_name(CredentialName(found.path));
  credential.set_step(v1::Credential::REACHABLE);
  credential.set_scope(Printable(found.host_path));
  credential.set_fingerprint(found.fingerprint);
  credential.set_reads_unseen(!found.id);
  return credential;
}

CredentialFiles::CredentialFiles(Recorder& recorder)
    : recorder_(recorder),
      key_(recorder.folder()),
      watcher_([&recorder](const v1::Credential& credential) {
        v1::Record record;
        *record.mutable_credential() = credential;
        recorder.Report(recorder.own(), record);
      }) {}

void CredentialFiles::Search(const SandboxView& sandbox) {
  if (!recorder_.is_run()) return;
  const auto fingerprint = [this](std::string_view bytes) {
    // Our own sandbox is refused if it would show the key. Another's is not ours to refuse.
    if (!from_fences_ || !FencesShow(key_.Path())) key_.Load();
    return key_.Of(bytes);
  };
  for (const FoundCredential& found : search_.In(sandbox, fingerprint)) {
    WatchedFile& file = files_.emplace_back();
    file.shared = !from_fences_;
    file.credential = CredentialOf(found);
    if (found.id) {
      file.path = found.host_path;
      file.id = *found.id;
    }
    if (found.trouble.empty()) continue;
    recorder_.tell()(fmt::format("warning: {} counts as a credential, because {}",
                                 file.credential.name(), Printable(found.trouble)));
  }
}

bool CredentialFiles::FencesShow(const std::string& path) const {
  return !path.empty() && std::ranges::any_of(fenced_, [&](const SandboxView& view) {
    return std::ranges::any_of(view.mounts, [&](const Bind& mount) {
      return !mount.source.empty() && rules::IsWithin(path, mount.source);
    });
  });
}

Reading CredentialFiles::ForTracer() {
  if (std::ranges::all_of(files_, &std::string::empty, &WatchedFile::path)) return nullptr;
  return [this](FileId file, uint64_t process) { watcher_.OnReading(file, process); };
}

void CredentialFiles::Amend(std::vector<v1::FenceReading>& readings) {
  if (!from_fences_ || recorder_.started()) return;
  fenced_.clear();
  for (const v1::FenceReading& reading : readings) fenced_.push_back(ViewOf(reading.fence()));
}

void CredentialFiles::Describe() {
  for (const SandboxView& sandbox : fenced_) Search(sandbox);
  for (const WatchedFile& file : files_) recorder_.Append(file.credential);
}

// A touch that came before the start would count toward no stop condition.
void CredentialFiles::Follow() {
  if (recorder_.started()) watcher_.Serve();
}

std::optional<uint32_t> CredentialFiles::Confirm() {
  watcher_.Finish();
  return 0;
}

void CredentialFiles::TearDown(v1::Teardown& /*teardown*/) {
  watcher_.Finish();
  watcher_.CheckPaths();
}

}  // namespace evpack::harness
