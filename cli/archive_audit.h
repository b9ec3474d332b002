#pragma once

#include <string>
#include <vector>

#include "archive/ledger_check.h"
#include "cli/command.h"
#include "cli/packverify/gate.h"
#include "review/archived.h"

// Joins the three steps of an audit.
namespace evpack::cli {

struct AuditArguments : GateArguments {
  std::string folder;
  // Files of the ledger's checkpoints; GateArguments::checkpoints are of runs, and stay empty.
  std::vector<std::string> kept;
  std::string save_checkpoint;
};

// All but DIR.
void DeclareAuditOptions(Command command, AuditArguments& arguments);

// Throws Error if a report or the saved checkpoint would replace an input or lie in the archive.
void ProtectArchive(const AuditArguments& arguments, const ReviewGate& gate);

// The first step. `folder` and `files` are as for archive::CheckLedger.
archive::CheckedLedger CheckArchive(const AuditArguments& arguments, const ReviewGate& gate,
                                    const std::string& folder,
                                    const std::vector<std::string>& files);

// `folder` is the archive's name in reports.
review::Job JobOf(const std::string& folder, const format::ArchivedPack& pack);

// The third step, with the reports and the exit code. `runs` is how many of the holdings are runs,
// and `examined` is as for review::ConcludeAudit. `also`, if set, gets each result as reports do.
int ReportAudit(const AuditArguments& arguments, const ReviewGate& gate,
                const archive::CheckedLedger& ledger, size_t runs,
                const std::function<review::Examined(size_t)>& examined,
                const review::TakeResult& also = {});

// All three, in this process.
int RunAudit(const AuditArguments& arguments);

}  // namespace evpack::cli
