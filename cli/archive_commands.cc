#include <unistd.h>

#include <filesystem>
#include <functional>
#include <memory>

#include "archive/archive.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "base/time.h"
#include "cli/archive_audit.h"
#include "cli/archive_witness.h"
#include "cli/commands.h"
#include "cli/signing_key.h"
#include "format/reader.h"
#include "review/inputs.h"
#include "review/result.h"
#include "writer/loaded_key.h"

namespace evpack::cli {
namespace {

struct ArchiveArguments {
  std::string folder;
  std::vector<std::string> packs;
  std::string id;
  std::string output;
  std::vector<std::string> names;
  std::string key;
  std::string rotate_from;
};

// Without the slashes that a shell's completion adds.
void TidyFolder(std::string& folder) {
  if (folder.empty()) Fail("DIR is empty; give the archive's folder");
  std::error_code ignored;
  if (std::filesystem::is_regular_file(folder, ignored))
    Fail("{}: is a file; give the archive's folder first", folder);
  while (folder.size() > 1 && folder.ends_with('/')) folder.pop_back();
}

void RunOnArchive(Command command, std::string& folder, const std::function<int()>& action) {
  command.Run([&folder, action] {
    TidyFolder(folder);
    try {
      return action();
    } catch (const archive::Damaged& error) {
      harness::TellAside(Printable(error.what()));
      return kTampered;
    }
  });
}

std::string PackId(const std::string& text) {
  std::string id = Lower(Trim(text));
  if (!format::IsHexDigest(id))
    Fail("{}: not a pack's id; give the 64 hex digits that `evpack archive list` shows", text);
  return id;
}

// The archive may be a folder that `evpack init` made, or lie in one, wherever the caller stands.
std::shared_ptr<const format::Signer> ArchiveSigner(const ArchiveArguments& given) {
  namespace fs = std::filesystem;
  const fs::path folder = given.folder;
  const fs::path above = fs::weakly_canonical(fs::absolute(folder)).parent_path();
  writer::LoadedKey key =
      writer::LoadKey(KeyReferenceFor(given.key, "archive", {folder, fs::path(), above}));
  if (!key.warning.empty()) harness::TellAside(Printable("warning: " + key.warning));
  return std::move(key.signer);
}

std::optional<format::PublicKey> Predecessor(const ArchiveArguments& given) {
  if (given.rotate_from.empty()) return std::nullopt;
  try {
    return format::PublicKey::Parse(given.rotate_from);
  } catch (const Error& error) {
    Fail("--rotate-from: {}", error.what());
  }
}

// Each line goes out at once: it is the acknowledgement, and the process may not live to exit.
void Acknowledge(const std::string& line) {
  WriteAll(STDOUT_FILENO, line + "\n", "standard output");
}

// Returns whether it made an entry.
bool AddOne(archive::Keeper& keeper, const review::InputFile& file) {
  if (!file.error.empty()) throw archive::BadPack(file.error);
  const archive::Stored stored = keeper.Add(file.path);
  Acknowledge(fmt::format("{} {} {} {}", stored.is_new ? "added" : "held", stored.index,
                          stored.entry.id, Printable(file.path)));
  if (stored.differs) {
    harness::TellAside(Printable("warning: " + file.path +
                                 ": the archive's copy has other attachments, and stays as it is"));
  }
  return stored.is_new;
}

int AddToArchive(const ArchiveArguments& given) {
  const auto signer = ArchiveSigner(given);
  archive::Keeper keeper(given.folder, *signer, Predecessor(given));
  review::InputFiles files = review::FindEvidence(given.packs);
  // A roster goes in last, so that it never lists a pack that is still on its way.
  files.packs.insert(files.packs.end(), files.rosters.begin(), files.rosters.end());
  int code = 0;
  bool grew = false;
  std::string damage;
  for (const review::InputFile& file : files.packs) {
    try {
      grew |= AddOne(keeper, file);
    } catch (const archive::BadPack& error) {
      harness::TellAside(Printable(error.what()));
      code = review::WorseExitCode(code, kUsageOrIoError);
    } catch (const archive::Damaged& error) {
      code = kTampered;
      // The same damage twice is the ledger's, and would stop every pack.
      if (std::exchange(damage, error.what()) == error.what()) break;
      harness::TellAside(Printable(damage));
    }
  }
  if (code == 0 && !grew && !given.rotate_from.empty())
    harness::TellAside("warning: no entry was made, and only a new one changes the ledger's key");
  return code;
}

int ListArchive(const ArchiveArguments& given) {
  const archive::Ledger ledger = archive::Ledger::Open(given.folder);
  for (uint64_t index = 0; index < ledger.size(); ++index) {
    const format::LedgerEntry entry = ledger.Entry(index);
    fmt::print("{} {} {} {} {}\n", index, FormatTime(entry.time), Name(entry.kind), entry.id,
               entry.size);
  }
  return 0;
}

int GetFromArchive(const ArchiveArguments& given) {
  if (given.output.empty() || given.output == "-") Fail("give -o the name of a new file");
  const archive::Stored stored = archive::Get(given.folder, PackId(given.id), given.output);
  fmt::print("wrote {}: {}, as of entry {}\n", Printable(given.output),
             Count(stored.entry.size, "byte"), stored.index);
  return 0;
}

int RedactInArchive(const ArchiveArguments& given) {
  const std::string id = PackId(given.id);
  const auto signer = ArchiveSigner(given);
  const archive::Redaction done =
      archive::Keeper(given.folder, *signer, Predecessor(given)).Redact(id, given.names);
  if (done.unsigned_bytes > 0) {
    harness::TellAside(fmt::format(
        "warning: the pack keeps {}, which its id covers and which may hold an attachment",
        Count(done.unsigned_bytes, "unsigned byte")));
  }
  Acknowledge(done.stored.is_new ? fmt::format("redacted {} {} {}", done.stored.index, id,
                                               Count(done.attachments, "attachment"))
                                 : fmt::format("held {} {} no attachments", done.stored.index, id));
  return 0;
}

std::shared_ptr<ArchiveArguments> DeclareOnArchive(Command command,
                                                   int (*action)(const ArchiveArguments&)) {
  auto given = std::make_shared<ArchiveArguments>();
  command.Option("DIR", given->folder, "The archive's folder", Command::kRequired);
  RunOnArchive(command, given->folder, [given, action] { return action(*given); });
  return given;
}

void DeclareArchiveKey(Command command, ArchiveArguments& given) {
  command.Option("--key", given.key,
                 "The ledger's key: a file, env:NAME or ssh-agent; otherwise $EVPACK_ARCHIVE_KEY, "
                 "then keys/archive.key in DIR, here, or beside DIR");
  command.Option("--rotate-from", given.rotate_from,
                 "The public key that signed the ledger so far, if this key takes over from it");
}

void DeclareArchiveAdd(Command command) {
  const auto given = DeclareOnArchive(command, AddToArchive);
  command.Option("PACK", given->packs,
                 "Packs, drills and rosters, folders of them, or - for standard input",
                 Command::kRequired);
  DeclareArchiveKey(command, *given);
}

void DeclareArchiveGet(Command command) {
  const auto given = DeclareOnArchive(command, GetFromArchive);
  command.Option("ID", given->id, "The pack's id", Command::kRequired);
  command.Option("-o,--output", given->output, "The pack to create", Command::kRequired);
}

void DeclareArchiveRedact(Command command) {
  const auto given = DeclareOnArchive(command, RedactInArchive);
  command.Option("ID", given->id, "The pack's id", Command::kRequired);
  command.Option("--attachment", given->names, "An attachment to redact; all of them unless given");
  DeclareArchiveKey(command, *given);
}

void DeclareArchiveAudit(Command command) {
  const auto given = std::make_shared<AuditArguments>();
  command.Option("DIR", given->folder, "The archive's folder", Command::kRequired);
  DeclareAuditOptions(command, *given);
  RunOnArchive(command, given->folder, [given] { return RunAudit(*given); });
}

std::shared_ptr<WitnessArguments> DeclareWithPolicy(Command command,
                                                    int (*action)(const WitnessArguments&)) {
  auto given = std::make_shared<WitnessArguments>();
  command.Option("DIR", given->folder, "The archive's folder", Command::kRequired);
  command.Option("--policy", given->policy, "The policy that lists the witnesses and their quorum");
  RunOnArchive(command, given->folder, [given, action] { return action(*given); });
  return given;
}

void DeclareArchiveReceipt(Command command) {
  const auto given = DeclareWithPolicy(command, WriteReceipts);
  command.Option("PACK", given->packs, "Packs and rosters that were added, or folders of them",
                 Command::kRequired);
  command.Option("-o,--output", given->output, "The receipt to create; otherwise PACK.tlog-proof");
}

}  // namespace

void AddArchiveCommands(Command program) {
  Command archive = program.Add("archive", "Keep packs under a signed, append-only ledger");
  DeclareArchiveAdd(archive.Add("add", "Put packs into an archive, creating it if need be"));
  DeclareOnArchive(archive.Add("list", "Print the ledger's entries"), ListArchive);
  DeclareArchiveGet(archive.Add("get", "Copy a pack out, checking it against its entry"));
  DeclareArchiveRedact(archive.Add("redact", "Remove an archived pack's attachments"));
  DeclareWithPolicy(archive.Add("witness", "Have witnesses cosign the ledger"), RunWitness);
  DeclareArchiveReceipt(archive.Add("receipt", "Write a proof that a pack is in the ledger"));
  DeclareArchiveAudit(archive.Add("audit", "Check the ledger and every pack, and judge each run"));
}

}  // namespace evpack::cli
