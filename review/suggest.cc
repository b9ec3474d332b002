#include "review/suggest.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/file.h"
#include "base/time.h"
#include "config/config.h"
#include "config/place.h"
#include "review/batch.h"
#include "review/suggest/block.h"
#include "review/suggest/needs.h"
#include "verifier/judge.h"

namespace evpack::review {
namespace {

// One approval can uncover the next, as a service's fence does. Two passes are usual.
constexpr int kMostPasses = 12;
constexpr size_t kMostPipedBytes = size_t{1} << 30U;
constexpr size_t kMostStrangers = 1000;
constexpr size_t kMostUnread = 5;

// The keys are those of the policy that `evpack init` writes.
constexpr const char* kFirstPolicy = "version: 1\nkeys:\noutputs:\nlimits:\n";

class Adviser {
 public:
  Adviser(const std::vector<std::string>& paths, const std::optional<std::string>& policy_path)
      : paths_(paths),
        policy_path_(policy_path.value_or("")),
        text_(policy_path ? ReadFile(*policy_path, config::kMaxYamlBytes) : kFirstPolicy),
        given_(config::ParsePolicy(text_, policy_path_)),
        proposal_(given_),
        packs_(FindInputs(paths).packs) {
    if (packs_.empty()) Fail("no pack was given; give packs, or a folder of them");
    for (const InputFile& file : packs_) {
      std::error_code ignored;
      if (!file.error.empty() || std::filesystem::is_regular_file(file.path, ignored)) continue;
      // A pipe can be read only once.
      piped_[file.path] = ReadFile(file.path == "-" ? "/dev/stdin" : file.path, kMostPipedBytes);
    }
  }

  Suggestion Advise() {
    v1::Policy policy = Extended();
    for (int pass = 1;; ++pass) {
      Pass(Policy(policy), /*gathers=*/pass < kMostPasses);
      const std::string before = policy.SerializeAsString();
      policy = Extended();
      if (policy.SerializeAsString() == before) break;
    }
    const std::vector<config::Node> documents = config::ParseYaml(text_, policy_path_);
    const auto top = std::ranges::find(documents, config::Node::Kind::kMap, &config::Node::kind);
    result_.block = Block(proposal_, config::Place(*top, policy_path_));
    try {
      config::ParsePolicy(text_ + result_.block, policy_path_);
    } catch (const Error&) {
      result_.appendable = false;
    }
    return std::move(result_);
  }

 private:
  v1::Policy Extended() const {
    v1::Policy policy = given_.source();
    for (const auto& [bytes, key] : strangers_) *policy.add_keys() = key;
    policy.mutable_outputs()->Add(workspaces_.begin(), workspaces_.end());
    proposal_.AddTo(policy);
    return policy;
  }

  void Pass(const Policy& policy, bool gathers) {
    Options options{.at = WallNow()};
    if (gathers) {
      proposal_.ForgetNotes();
      options.onlooker = [this](const Case& judged) { Gather(judged); };
    }
    SummaryBuilder summary(policy, options.at, /*audit=*/false);
    result_.unread.clear();
    const auto verify = [&](size_t index) { return Judge(packs_[index], policy, options); };
    size_t taken = 0;
    VerifyInOrder(packs_.size(), /*jobs=*/0, verify, [&](const PackResult& pack) {
      const std::string& path = packs_[taken++].path;
      summary.Add(pack);
      if (pack.error.empty()) return;
      if (std::ranges::count(paths_, path) > 0) Fail("{}", pack.error);
      if (result_.unread.size() < kMostUnread) result_.unread.push_back(pack.error);
    });
    result_.outcome = summary.Finish();
    if (result_.outcome.packs == 0) Fail("{}", result_.unread.front());
  }

  PackResult Judge(const InputFile& file, const Policy& policy, const Options& options) const {
    if (!file.error.empty()) return Unjudged(file.path, file.error);
    if (piped_.contains(file.path)) return VerifyBytes(piped_.at(file.path), policy, options);
    try {
      // A receipt's signer is not taken at its word.
      return VerifyFile(file.path, policy, options,
                        {.inclusion = trusts_all() ? std::nullopt : ReadReceipt(file, policy)});
    } catch (const Error& error) {
      return Unjudged(file.path, error.what());
    }
  }

  void Gather(const Case& judged) {
    const std::lock_guard lock(mutex_);
    if (trusts_all()) MeetSigners(judged.evidence);
    if (judged.judgement.integrity >= Integrity::kUntrusted) return;
    if (policy_path_.empty()) MeetWorkspace(judged);
    GatherNeeds(judged, proposal_);
    GatherOutputs(judged, policy_path_, workspaces_, proposal_);
  }

  bool trusts_all() const { return given_.source().keys().empty(); }

  void MeetSigners(const Evidence& evidence) {
    for (const Stream& stream : evidence.streams) {
      const format::PublicKey& signer = stream.header.key;
      if (stream.key != nullptr || strangers_.size() == kMostStrangers) continue;
      v1::TrustedKey& key = strangers_[signer.bytes];
      key.set_key(signer.ToString());
      key.set_vantage(v1::VANTAGE_OUTSIDE);
      key.set_role(signer.name.starts_with("supervisor") ? v1::TrustedKey::SUPERVISOR
                                                         : v1::TrustedKey::HARNESS);
    }
  }

  // The first policy has the workspace beside it as an output.
  void MeetWorkspace(const Case& judged) {
    for (const auto& reading : judged.run.Firm<v1::FenceReading>()) {
      for (const v1::Mount& mount : reading->fence().filesystem().mounts()) {
        const std::filesystem::path path = mount.host_path();
        std::error_code ignored;
        if (path.filename() == "workspace" && IsLiteral(path.native()) &&
            std::filesystem::exists(path.parent_path() / "policy.yaml", ignored)) {
          workspaces_.insert(path);
        }
      }
    }
  }

  const std::vector<std::string>& paths_;
  const std::string policy_path_;
  const std::string text_;
  const Policy given_;
  Proposal proposal_;
  const std::vector<InputFile> packs_;
  std::map<std::string, std::string> piped_;
  // What the packs are judged with, and the block does not say.
  std::map<std::string, v1::TrustedKey> strangers_;
  std::set<std::string> workspaces_;
  std::mutex mutex_;
  Suggestion result_;
};

}  // namespace

Suggestion Suggest(const std::vector<std::string>& paths,
                   const std::optional<std::string>& policy_path) {
  return Adviser(paths, policy_path).Advise();
}

}  // namespace evpack::review
