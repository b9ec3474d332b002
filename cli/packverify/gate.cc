#include "cli/packverify/gate.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <deque>
#include <memory>
#include <optional>

#include "base/error.h"
#include "base/file.h"
#include "base/log_line.h"
#include "base/text.h"
#include "base/time.h"
#include "cli/packverify/destination.h"
#include "cli/packverify/terminal.h"
#include "config/config.h"
#include "config/yaml.h"
#include "format/key_reference.h"
#include "format/keys.h"
#include "format/receipt.h"
#include "format/sha256.h"
#include "reports/formats.h"
#include "reports/wording.h"
#include "review/batch.h"

namespace evpack::cli {
namespace {

// About a million checkpoints.
constexpr size_t kLargestCheckpointFile = size_t{256} << 20U;
constexpr uint64_t kErrorsTold = 10;

void Tell(std::string_view program, const std::string& message) {
  std::fputs((LogLine(fmt::format("{}: {}", program, message)) + "\n").c_str(), stderr);
}

const reports::Format* FindFormat(std::string_view name) {
  const auto* format = std::ranges::find(reports::kFormats, name, &reports::Format::name);
  return format == std::end(reports::kFormats) ? nullptr : format;
}

// The first is for standard output.
std::vector<WantedReport> WantedReports(const GateArguments& arguments) {
  std::vector<WantedReport> wanted = {{FindFormat(arguments.format)}};
  for (const std::string& report : arguments.reports) {
    const size_t equals = report.find('=');
    const reports::Format* format = FindFormat(report.substr(0, equals));
    if (format == nullptr || equals == std::string::npos || equals + 1 == report.size()) {
      Fail("--report {}: write FORMAT=FILE, as in json=report.json; the formats are {}",
           Printable(report), Join(FormatNames(), ", "));
    }
    wanted.push_back({format, report.substr(equals + 1)});
  }
  return wanted;
}

// An agent is not offered, since packverify holds no code that opens a socket.
format::SecretKey LoadKey(std::string_view program, std::string_view text) {
  using Kind = format::KeyReference::Kind;
  const auto reference = format::KeyReference::Resolve(text);
  try {
    if (reference.kind == Kind::kAgent)
      Fail("packverify opens no socket, so it cannot use ssh-agent; give a key file or env:NAME");
    if (reference.kind == Kind::kSecretText) return format::SecretKey::Parse(reference.value);
    const std::string warning = format::KeyFileWarning(reference.Path());
    if (!warning.empty()) Tell(program, Printable("warning: " + warning));
    return format::SecretKey::Load(reference.Path());
  } catch (const Error& error) {
    Fail("--sign: {}{}", reference.origin, error.what());
  }
}

std::optional<format::SecretKey> SignerFor(std::string_view program,
                                           const std::vector<WantedReport>& wanted,
                                           const std::string& sign) {
  const auto signs =
      std::ranges::find_if(wanted, [](const WantedReport& one) { return one.format->signs; });
  if (signs == wanted.end() && sign.empty()) return std::nullopt;
  if (signs == wanted.end()) Fail("--sign has nothing to sign; add --report attestation=FILE");
  if (sign.empty()) Fail("the format {} is signed; give --sign KEY", signs->format->name);
  return LoadKey(program, sign);
}

review::Options OptionsFor(const GateArguments& arguments, const verifier::Policy& policy,
                           const std::vector<WantedReport>& wanted) {
  const std::optional<int64_t> at = arguments.at.empty() ? WallNow() : ParseTime(arguments.at);
  if (!at)
    Fail("--at {}: write a date or a time, as in 2027-01-31 or 2027-01-31T08:00:00Z", arguments.at);
  review::Options options{.at = *at};
  for (const std::string& file : arguments.checkpoints) {
    verifier::AddCheckpoints(ReadFile(file, kLargestCheckpointFile), file, policy,
                             options.checkpoints);
  }
  for (const WantedReport& report : wanted) {
    options.detail |= report.format->needs_detail;
    options.digests |= report.format->needs_digests;
  }
  return options;
}

// Shows each result in every report, and errors and progress on standard error.
class Audience {
 public:
  Audience(std::string_view program, const std::vector<WantedReport>& wanted,
           reports::Context context)
      : program_(program), verbose_(context.verbose) {
    for (const WantedReport& report : wanted) {
      Destination& to = report.path.empty() ? destinations_.emplace_back()
                                            : destinations_.emplace_back(report.path);
      context.write = [this, &to](std::string_view text) {
        const bool shown = live_ && &to == &destinations_.front();
        if (shown && progress_) progress_->Erase();
        to.Write(text);
      };
      context.colour = context.colour && report.path.empty();
      reports_.push_back(report.format->make(context));
    }
    // The bar would be drawn over a line that a report has only begun.
    if (!live_ || wanted.front().format->name == "text") progress_.emplace(context.packs);
  }

  void Add(const review::PackResult& pack) {
    if (!pack.error.empty() && (++errors_ <= kErrorsTold || verbose_)) {
      if (progress_) progress_->Erase();
      Tell(program_, reports::ErrorOf(pack));
    }
    for (const auto& report : reports_) report->Add(pack);
    if (live_ && progress_) destinations_.front().Flush();
    if (progress_) progress_->Step(review::ExitCode(pack) == 0);
  }

  // No file is replaced unless every report could be written.
  void Finish(const review::Summary& summary) {
    progress_.reset();
    if (errors_ > kErrorsTold && !verbose_)
      Tell(program_,
           fmt::format("and {}; see --verbose", Count(errors_ - kErrorsTold, "more error")));
    for (const auto& report : reports_) report->Finish(summary);
    for (Destination& destination : destinations_) destination.Flush();
    for (Destination& destination : destinations_) destination.Publish();
  }

 private:
  std::string_view program_;
  bool verbose_;
  // Someone is watching standard output.
  bool live_ = isatty(STDOUT_FILENO) == 1;
  uint64_t errors_ = 0;
  std::deque<Destination> destinations_;
  std::optional<ProgressBar> progress_;
  std::vector<std::unique_ptr<reports::Report>> reports_;
};

}  // namespace

std::vector<std::string> FormatNames() {
  std::vector<std::string> names;
  for (const reports::Format& format : reports::kFormats) names.emplace_back(format.name);
  return names;
}

ReviewGate::ReviewGate(std::string_view program, const GateArguments& arguments)
    : program_(program),
      arguments_(arguments),
      wanted_(WantedReports(arguments)),
      signer_(SignerFor(program, wanted_, arguments.sign)),
      policy_text_(ReadFile(arguments.policy, config::kMaxYamlBytes)),
      policy_(config::ParsePolicy(policy_text_, arguments.policy)),
      options_(OptionsFor(arguments, policy_, wanted_)) {
  // A closed pipe or a limit on file size is then an error with a message and exit code 2.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

std::vector<std::string> ReviewGate::ReportPaths() const {
  std::vector<std::string> paths;
  for (const WantedReport& report : wanted_) {
    if (!report.path.empty()) paths.push_back(report.path);
  }
  return paths;
}

void ReviewGate::Protect(std::vector<std::string_view> inputs) const {
  inputs.insert(inputs.end(), arguments_.checkpoints.begin(), arguments_.checkpoints.end());
  inputs.emplace_back(arguments_.policy);
  CheckReportPaths(ReportPaths(), inputs);
}

int ReviewGate::Report(
    size_t packs, const std::function<review::Summary(const review::TakeResult&)>& judge) const {
  Audience audience(program_, wanted_,
                    {.policy_path = Printable(arguments_.policy),
                     .policy_sha256 = Hex(format::View(format::Sha256({policy_text_}))),
                     .at = options_.at,
                     .packs = packs,
                     .colour = WantsColour(arguments_.colour),
                     .verbose = arguments_.verbose,
                     .signer = signer_ ? &*signer_ : nullptr});
  const review::Summary summary =
      judge([&](const review::PackResult& pack) { audience.Add(pack); });
  audience.Finish(summary);
  return summary.exit_code;
}

int RunGate(const GateArguments& arguments) {
  const ReviewGate gate("packverify", arguments);
  review::InputFiles files = review::FindInputs(arguments.packs, arguments.rosters);
  std::vector<std::string_view> inputs;
  if (!arguments.receipt.empty()) {
    if (files.packs.size() != 1) {
      Fail("--receipt is for one pack; for more, put each receipt beside its pack, as PACK{}",
           format::kReceiptSuffix);
    }
    files.packs.front().receipt = arguments.receipt;
    inputs.emplace_back(arguments.receipt);
  }
  for (const auto* list : {&files.packs, &files.rosters}) {
    for (const review::InputFile& file : *list) inputs.emplace_back(file.path);
  }
  gate.Protect(inputs);
  return gate.Report(files.packs.size(), [&](const review::TakeResult& take) {
    return review::VerifyAll(files, gate.policy(), gate.options(),
                             {arguments.jobs, arguments.audit}, take);
  });
}

}  // namespace evpack::cli
