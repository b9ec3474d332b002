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
#include "format/random.h"
#include "harness/recorder/stop_path.h"
#include "harness/system/process.h"
#include "rules/paths.h"

namespace evpack::harness {
namespace {

constexpr std::string_view kListingStart = "evpack-";
constexpr std::string_view kListingEnd = ".paths";
constexpr std::string_view kBegun = "begun\n";
constexpr const char* kUsersRegister = "/dev/shm";
constexpr size_t kRunIdDigits = 32;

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
    : key_(Hex(run_id) + "-" + Hex(format::RandomBytes(4))) {
  const std::string view = std::filesystem::read_symlink("/proc/self/ns/mnt");
  for (const auto& [path, writable] : paths) {
    const Claim claim{key_, writable, path, view, PlacesOf(path)};
    if (claim.places.empty()) continue;
    claims_.push_back(claim);
    lines_ += fmt::format("{} {} {} {} {}\n", key_, writable ? "w" : "r", format::ToBase64(path),
                          view, Join(claim.places, " "));
  }
  if (claims_.empty()) return;
  if (!live.empty()) Enter(live);
  if (access(kUsersRegister, W_OK) == 0) Enter(kUsersRegister);
  MeetAll(/*tell=*/false);
}

void Sharing::Enter(const std::string& folder) {
  const std::string path = fmt::format("{}/{}{}{}", folder, kListingStart, key_, kListingEnd);
  const auto fail = [&] {
    const std::string why = std::generic_category().message(errno);
    Fail("{}: cannot list this run's mounts for other runs to see: {}; make room there",
         Printable(folder), why);
  };
  Fd file;
  // Until it is locked, another run may take it for a dead one's and remove it.
  for (struct stat about{}; about.st_nlink == 0;) {
    file.Reset(open(path.c_str(), O_RDWR | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file || flock(file.get(), LOCK_EX) != 0 || fstat(file.get(), &about) != 0) fail();
  }
  const Listing& own = listings_.emplace_back(path, std::move(file));
  errno = ENOSPC;  // For a short write.
  if (write(own.file.get(), lines_.data(), lines_.size()) != std::ssize(lines_)) fail();

  // An agent that can change a register could hide another run, or invent one.
  const std::vector<std::string> above = PlacesOf(folder);
  for (const Claim& ours : claims_) {
    if (!ours.writable || std::ranges::count(above, ours.places.front()) == 0) continue;
    exposed_ = true;
    Note(ours.path, "", false);
  }
}

void Sharing::Begin() {
  for (const Listing& own : listings_) {
    WriteAll(own.file.get(), kBegun, Printable(own.path));
    lseek(own.file.get(), 0, SEEK_SET);
  }
  MeetAll(/*tell=*/true);
}

std::vector<Sharing::Claim> Sharing::Parse(std::string_view lines) {
  std::vector<Claim> claims;
  for (const std::string_view line : Split(lines.substr(0, lines.rfind('\n') + 1), '\n')) {
    const std::vector<std::string_view> words = Split(line, ' ');
    if (words.size() < 5 || words[0].find_first_not_of("0123456789abcdef-") != line.npos) continue;
    claims.push_back({std::string(words[0]),
                      words[1] == "w",
                      format::FromBase64(words[2]).value_or(""),
                      std::string(words[3]),
                      {words.begin() + 4, words.end()}});
  }
  return claims;
}

void Sharing::MeetAll(bool tell) {
  for (const Listing& own : listings_) {
    const std::filesystem::path folder = std::filesystem::path(own.path).parent_path();
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      const std::string name = entry.path().filename();
      if (name.starts_with(kListingStart) && name.ends_with(kListingEnd) &&
          entry.path() != own.path) {
        Meet(entry.path(), folder == kUsersRegister, tell);
      }
    }
  }
}

void Sharing::Meet(const std::string& path, bool anyones, bool tell) {
  const Fd file(open(path.c_str(), O_RDWR | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat about {};
  if (!file && errno != ENOENT && !(anyones && errno != EMFILE && errno != ENFILE)) {
    FailErrno("{}: cannot open another run's list of mounts", Printable(path));
  }
  if (!file || fstat(file.get(), &about) != 0 || !S_ISREG(about.st_mode) ||
      (anyones && about.st_uid != geteuid())) {
    return;
  }
  const std::filesystem::path name = path;
  const std::string key = name.stem().native().substr(kListingStart.size());
  if (flock(file.get(), LOCK_SH | LOCK_NB) == 0) {
    // Its recorder was killed, or has yet to lock it. One that has lost its name meanwhile may have
    // a successor.
    if (fstat(file.get(), &about) == 0 && about.st_nlink > 0) unlink(path.c_str());
    const std::string socket = name.parent_path() / (key.substr(0, kRunIdDigits) + ".sock");
    if (!anyones && !StopCall::Connect(socket)) unlink(socket.c_str());
    return;
  }
  const std::string text = Reread(file, path);
  const bool begun = text.find(kBegun) != text.npos;
  bool overlaps = false;
  for (const Claim& claim : Parse(text)) {
    if (claim.key == key && Compare(claim, begun)) overlaps = true;
  }
  // The line feed ends whatever a failed write left.
  if (overlaps && tell) WriteAll(file.get(), "\n" + lines_, Printable(path));
}

// By name too, since a scan goes by that, and the host may put another folder there.
std::string Sharing::SharedPart(const Claim& ours, const Claim& theirs) {
  const bool one_view = ours.view == theirs.view && theirs.path.starts_with('/');
  if (std::ranges::count(ours.places, theirs.places.front()) > 0 ||
      (one_view && rules::IsWithin(ours.path, theirs.path))) {
    return ours.path;
  }
  if (one_view && rules::IsWithin(theirs.path, ours.path)) return theirs.path;
  const auto above = std::ranges::find(theirs.places, ours.places.front());
  if (above == theirs.places.end()) return "";
  return (ours.path == "/" ? "" : ours.path) +
         LastSegments(theirs.path, above - theirs.places.begin());
}

bool Sharing::Compare(const Claim& theirs, bool begun) {
  bool any = false;
  for (const Claim& ours : claims_) {
    const std::string part = ours.writable || theirs.writable ? SharedPart(ours, theirs) : "";
    if (part.empty()) continue;
    any = true;
    if (begun) Note(part, theirs.key, theirs.writable && !exposed_);
  }
  return any;
}

void Sharing::Note(const std::string& path, const std::string& key, bool writable) {
  v1::Overlap overlap;
  overlap.set_host_path(path);
  overlap.set_run_id(key.substr(0, kRunIdDigits));
  overlap.set_writable(writable);
  if (seen_.insert(overlap.SerializeAsString()).second) found_.push_back(std::move(overlap));
}

std::vector<v1::Overlap> Sharing::Take() {
  std::array<char, 4096> buffer;
  for (Listing& listing : listings_) {
    // An agent could append without end.
    if (exposed_) break;
    while (const size_t got =
               ReadSome(listing.file.get(), buffer.data(), buffer.size(), listing.path)) {
      listing.unread.append(buffer.data(), got);
    }
    for (const Claim& claim : Parse(listing.unread)) {
      if (claim.key != key_) Compare(claim, /*begun=*/true);
    }
    listing.unread.erase(0, listing.unread.rfind('\n') + 1);
  }
  return std::exchange(found_, {});
}

std::vector<v1::Overlap> Sharing::Leave() {
  for (const Listing& listing : listings_) unlink(listing.path.c_str());
  std::vector<v1::Overlap> last = Take();
  listings_.clear();
  return last;
}

}  // namespace evpack::harness
