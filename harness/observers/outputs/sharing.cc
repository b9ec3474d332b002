#include "harness/observers/outputs/sharing.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "format/base64.h"
#include "harness/folder/folder.h"
#include "harness/recorder/stop_path.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

constexpr std::string_view kListingStart = "evpack-";
constexpr std::string_view kListingEnd = ".paths";

// None if the path cannot be looked at, which leaves a doubt in the fence.
std::vector<std::string> PlacesOf(std::filesystem::path path) {
  std::vector<std::string> places;
  for (struct stat about{}; stat(path.c_str(), &about) == 0; path = path.parent_path()) {
    places.push_back(fmt::format("{}:{}", about.st_dev, about.st_ino));
    if (!path.has_relative_path()) break;
  }
  return places;
}

// The last `count` segments, each after its slash.
std::string LastSegments(const std::string& path, ptrdiff_t count) {
  size_t at = path.size();
  for (; count > 0 && at != 0 && at != path.npos; --count) at = path.rfind('/', at - 1);
  return at == path.npos ? "" : path.substr(at);
}

}  // namespace

Sharing::Listing::~Listing() {
  if (file) unlink(path.c_str());
}

Sharing::Sharing(const std::string& live, const std::string& run_id,
                 const std::vector<MountedPath>& paths)
    : run_(Hex(run_id)) {
  for (const auto& [path, writable] : paths) {
    const Claim claim{run_, writable, path, PlacesOf(path)};
    if (claim.places.empty()) continue;
    claims_.push_back(claim);
    lines_ += fmt::format("{} {} {} {}\n", run_, writable ? "w" : "r", format::ToBase64(path),
                          Join(claim.places, " "));
  }
  if (claims_.empty()) return;
  if (!Enter(live, false)) {
    FailErrno("{}: cannot list this run's mounts there, for other runs to see", Printable(live));
  }
  Enter("/dev/shm", true);
}

std::vector<Sharing::Claim> Sharing::Parse(std::string_view lines) {
  std::vector<Claim> claims;
  for (const std::string_view line : Split(lines.substr(0, lines.rfind('\n') + 1), '\n')) {
    const std::vector<std::string_view> words = Split(line, ' ');
    if (words.size() < 4 || !ParseRunId(words[0])) continue;
    claims.push_back({std::string(words[0]),
                      words[1] == "w",
                      format::FromBase64(words[2]).value_or(""),
                      {words.begin() + 3, words.end()}});
  }
  return claims;
}

bool Sharing::Enter(const std::string& folder, bool shared) {
  const std::string path = fmt::format("{}/{}{}{}", folder, kListingStart, run_, kListingEnd);
  Meet(path, "", shared);  // A dead run may have had this id.
  Fd file;
  // Until it is locked, another run may take it for a dead one's and remove it.
  for (struct stat about{}; about.st_nlink == 0;) {
    file.Reset(open(path.c_str(), O_RDWR | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file || flock(file.get(), LOCK_EX) != 0 || fstat(file.get(), &about) != 0) return false;
  }
  const Listing& own = listings_.emplace_back(path, std::move(file));
  if (write(own.file.get(), lines_.data(), lines_.size()) != std::ssize(lines_)) return false;
  lseek(own.file.get(), 0, SEEK_SET);

  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(kListingStart) && name.ends_with(kListingEnd) && entry.path() != path) {
      Meet(entry.path(), name.substr(kListingStart.size(), run_.size()), shared);
    }
  }
  return true;
}

void Sharing::Meet(const std::string& path, const std::string& run, bool shared) {
  const Fd file(open(path.c_str(), O_RDWR | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat about {};
  // Anyone can put a file in a register that the whole machine shares.
  if (!file || fstat(file.get(), &about) != 0 || !S_ISREG(about.st_mode) ||
      (shared && about.st_uid != geteuid())) {
    return;
  }
  if (flock(file.get(), LOCK_SH | LOCK_NB) == 0) {
    // Its recorder was killed, or has yet to lock it. One that has lost its name meanwhile may have
    // a successor.
    if (fstat(file.get(), &about) == 0 && about.st_nlink > 0) unlink(path.c_str());
    const std::string socket = std::filesystem::path(path).parent_path() / (run + ".sock");
    if (!shared && !StopCall::Connect(socket)) unlink(socket.c_str());
    return;
  }
  bool overlaps = false;
  for (const Claim& claim : Parse(Reread(file, path))) {
    if (claim.run == run && Compare(claim)) overlaps = true;
  }
  // The line feed ends whatever a failed write left.
  if (overlaps) WriteAll(file.get(), "\n" + lines_, Printable(path));
}

bool Sharing::Compare(const Claim& theirs) {
  bool any = false;
  for (const Claim& ours : claims_) {
    const auto above = std::ranges::find(theirs.places, ours.places.front());
    const bool within = std::ranges::count(ours.places, theirs.places.front()) > 0;
    if ((!ours.writable && !theirs.writable) || (!within && above == theirs.places.end())) continue;
    any = true;
    const std::string below =
        within ? "" : LastSegments(theirs.path, above - theirs.places.begin());
    v1::Overlap overlap;
    overlap.set_host_path(ours.path == "/" && !below.empty() ? below : ours.path + below);
    overlap.set_run_id(theirs.run);
    overlap.set_writable(theirs.writable);
    if (seen_.insert(overlap.SerializeAsString()).second) found_.push_back(std::move(overlap));
  }
  return any;
}

std::vector<v1::Overlap> Sharing::Take() {
  std::array<char, 4096> buffer;
  for (Listing& listing : listings_) {
    while (const size_t got =
               ReadSome(listing.file.get(), buffer.data(), buffer.size(), listing.path)) {
      listing.unread.append(buffer.data(), got);
    }
    for (const Claim& claim : Parse(listing.unread)) {
      if (claim.run != run_) Compare(claim);
    }
    listing.unread.erase(0, listing.unread.rfind('\n') + 1);
  }
  return std::exchange(found_, {});
}

}  // namespace evpack::harness
