#include "cli/archive_witness.h"

#include <algorithm>

#include "archive/files.h"
#include "archive/layout.h"
#include "archive/pack_copy.h"
#include "archive/receipt.h"
#include "archive/witness.h"
#include "base/text.h"
#include "base/time.h"
#include "cli/command.h"
#include "config/config.h"
#include "harness/system/aside.h"
#include "reports/wording.h"
#include "review/inputs.h"

namespace evpack::cli {
namespace {

int Refusal(int code, const std::string& message) {
  harness::TellAside(Printable(message));
  return code;
}

class ReceiptWriter {
 public:
  // The cosignatures are listed first, so that the ledger has the entries of all of them.
  explicit ReceiptWriter(const WitnessArguments& given)
      : policy_(config::ReadPolicy(given.policy)),
        files_(archive::FilesBelow(given.folder, archive::kCosignatureFolder)),
        ledger_(archive::Ledger::Open(given.folder)),
        cosignatures_(given.folder, files_, ledger_.size(), policy_.source()) {}

  const auto& damage() const { return cosignatures_.damage(); }

  // Returns the exit code, or throws.
  int Write(const std::string& pack, const std::string& output) const {
    const std::string id = archive::CopyPack(OpenToRead(pack).get(), pack, {}).entry.id;
    const std::vector<uint64_t> entries = ledger_.Find(id);
    if (entries.empty()) Fail("{}: is not in the archive; add it with `evpack archive add`", pack);
    const uint32_t quorum = policy_.source().witness_quorum();
    int code = kUnfinished;
    std::string why = fmt::format(
        "no checkpoint with this pack has its quorum of {}; run `evpack archive witness`", quorum);
    for (const format::Receipt& receipt :
         archive::MakeReceipts(ledger_, entries.front(), cosignatures_, quorum > 0)) {
      const verifier::Inclusion inclusion = verifier::JudgeReceipt(receipt, policy_);
      if (inclusion.integrity == verifier::Integrity::kSealed) {
        fmt::print("{} {}: {}\n", Save(output, receipt.Encode()) ? "wrote" : "kept",
                   Printable(output), reports::Words(inclusion.position));
        return 0;
      }
      code = kTampered;
      why = reports::Words(inclusion.problem) + "; " + reports::FixOf(inclusion.problem);
    }
    return Refusal(code, pack + ": " + why);
  }

 private:
  // Returns false if the file is that already. Another receipt may be all that shows a fork.
  static bool Save(const std::string& path, const std::string& text) {
    if (const Fd old = archive::OpenIfThere(path)) {
      std::string start(text.size() + 1, '\0');
      start.resize(ReadSome(old.get(), start.data(), start.size(), path));
      if (start == text) return false;
      Fail("{}: already exists and differs; move it away to get a new receipt", path);
    }
    format::DraftFile draft(path, format::DraftFile::Mode::kCreate);
    draft.Write(text);
    draft.Publish();
    return true;
  }

  verifier::Policy policy_;
  std::vector<std::string> files_;
  archive::Ledger ledger_;
  archive::Cosignatures cosignatures_;
};

}  // namespace

int RunWitness(const WitnessArguments& given) {
  const v1::Policy policy = config::ReadPolicy(given.policy);
  if (std::ranges::all_of(policy.witnesses(), &std::string::empty, &v1::Witness::url)) {
    Fail("{}: lists no witness with a `url`; add one under `witnesses`", given.policy);
  }
  const archive::WitnessRound round = archive::AskWitnesses(given.folder, policy);
  size_t cosigned = 0;
  bool contradicted = false;
  for (const archive::WitnessOutcome& outcome : round.outcomes) {
    if (!outcome.problem.empty()) {
      harness::TellAside(Printable("witness " + outcome.witness + ": " + outcome.problem));
    } else if (outcome.cosigned) {
      fmt::print("{} cosigned at {}\n", outcome.witness, FormatTime(*outcome.cosigned));
    }
    if (outcome.cosigned) ++cosigned;
    contradicted |= outcome.contradicts;
  }
  if (contradicted) return kTampered;
  const std::string what =
      fmt::format("{} at size {}", round.checkpoint.origin, round.checkpoint.size);
  if (!round.witnessed) {
    Fail("{} has {}, and needs {}; nothing is lost, so run this again once the above is mended",
         what, Count(cosigned, "cosignature"), std::max(policy.witness_quorum(), 1U));
  }
  fmt::print("{} is witnessed at {}\n", what, FormatTime(*round.witnessed));
  return 0;
}

int WriteReceipts(const WitnessArguments& given) {
  auto [files, rosters] = review::FindEvidence(given.packs);
  files.insert(files.end(), rosters.begin(), rosters.end());
  if (!given.output.empty() && (files.size() != 1 || given.output == "-")) {
    Fail("-o names a new file, for the receipt of one pack");
  }
  const ReceiptWriter writer(given);
  int code = 0;
  for (const auto& damage : writer.damage()) code = Refusal(kTampered, damage.message);
  for (const review::InputFile& file : files) {
    const std::string beside = file.path + std::string(format::kReceiptSuffix);
    int one = 0;
    try {
      if (!file.error.empty()) throw Error(file.error);
      one = writer.Write(file.path, given.output.empty() ? beside : given.output);
    } catch (const archive::Damaged& error) {
      one = Refusal(kTampered, error.what());
    } catch (const Error& error) {
      one = Refusal(kUsageOrIoError, error.what());
    }
    code = review::WorseExitCode(code, one);
  }
  return code;
}

}  // namespace evpack::cli
