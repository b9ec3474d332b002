#include "harness/observers/outputs/git/objects.h"

#include <sodium.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "harness/observers/outputs/content.h"
#include "rules/paths.h"

namespace evpack::harness::scanning {
namespace {

constexpr size_t kMostObjectFolders = 64;

Object Genuine(Object object, std::string_view id) {
  if (object.id != id) Fail("the git object {} has other content", Hex(id));
  return object;
}

bool HasStamp(const std::vector<const Tree*>& trees, const std::string& path, const Stamp& stamp) {
  const Node* node = FindIn(trees, path);
  return node != nullptr && node->stamp == stamp;
}

}  // namespace

std::optional<std::string> IdFromHex(std::string_view hex, size_t id_size) {
  std::string id(id_size, '\0');
  if (hex.size() != 2 * id_size ||
      sodium_hex2bin(reinterpret_cast<unsigned char*>(id.data()), id_size, hex.data(), hex.size(),
                     nullptr, nullptr, nullptr) != 0) {
    return std::nullopt;
  }
  return id;
}

Objects::Objects(const std::string& folder, size_t id_size, const std::vector<const Tree*>& trees)
    : id_size_(id_size), trees_(trees) {
  AddFolder(FollowLinks("/", folder));
}

void Objects::AddFolder(const std::string& folder) {
  const Node* node = FindIn(trees_, folder);
  if (node == nullptr || std::ranges::count(folders_, folder) > 0) return;
  if (folders_.size() == kMostObjectFolders) Fail("{}: too many alternates", Printable(folder));
  folders_.push_back(folder);
  for (const Node& group : node->children) {
    if (S_ISLNK(group.stamp.mode) && (group.name.size() == 2 || Lower(group.name) == "pack"))
      Fail("{}: has a link", Printable(folder));
    for (const Node& file : group.children) {
      const std::string path = Join({folder, group.name, file.name}, "/");
      if (const auto id = IdFromHex(group.name + file.name, id_size_); id && group.name.size() == 2)
        loose_.insert({*id, {path, file.stamp}});
      if (Lower(group.name) != "pack" || !file.name.ends_with(".idx")) continue;
      const std::string stem = path.substr(0, path.size() - 4);
      if (FindIn(trees_, stem + ".pack") != nullptr) packs_.emplace_back(stem, id_size_, budget_);
    }
  }
  const std::string list = FollowLinks(folder, "info/alternates");
  if (FindIn(trees_, list) == nullptr) return;
  const std::optional<std::string> lines = ReadRegular(list, kLongestPath, Locks::kLift);
  if (!lines || lines->find_first_of(std::string_view("\"\0", 2)) != lines->npos)
    Fail("{}: cannot read", Printable(list));
  for (const std::string_view line : Split(*lines, '\n')) {
    if (line.empty() || line.starts_with('#')) continue;
    // Releases of git differ in whether `..` undoes a link.
    AddFolder(FollowLinks(folder, line));
    AddFolder(FollowLinks(
        "/", rules::Resolved((line.starts_with('/') ? "" : folder + "/").append(line))));
  }
}

Objects::Checksums Objects::checksums() const {
  Checksums all;
  for (const Packed& packed : packs_) all[packed.stem] = packed.pack.checksums();
  return all;
}

bool Objects::Has(const std::string& id) const {
  return loose_.contains(id) || std::ranges::any_of(packs_, [&](const Packed& one) {
           return one.pack.Find(id).has_value();
         });
}

// Git may take any of several copies.
std::optional<Object> Objects::Read(const std::string& id) {
  std::optional<Object> object;
  for (auto [at, end] = loose_.equal_range(id); at != end; ++at)
    object = Genuine(ReadLooseObject(at->second.path, id_size_, budget_), id);
  for (Packed& packed : packs_) {
    if (const auto offset = packed.pack.Find(id)) object = Genuine(packed.pack.ReadAt(*offset), id);
  }
  return object;
}

// Git sets the time of a pack whenever it would have written an object that the pack has.
bool Objects::IsOld(const Packed& packed, const std::vector<const Tree*>& before,
                    const Checksums& checksums) const {
  const auto same = [&](const std::string& path) {
    return HasStamp(before, path, FindIn(trees_, path)->stamp);
  };
  if (same(packed.stem + ".idx") && same(packed.stem + ".pack")) return true;
  const auto known = checksums.find(packed.stem);
  return known != checksums.end() && known->second == packed.pack.checksums() &&
         packed.pack.IsIntact();
}

Objects::Additions Objects::AddedSince(const std::vector<const Tree*>& before,
                                       const Checksums& checksums, bool had_any) {
  Additions added;
  for (std::string folder : folders_) {
    const Node* earlier = FindIn(before, folder);
    if (earlier == nullptr) continue;
    ForEach(*earlier, folder, [&](const Node& node, const std::string& path) {
      if (!S_ISREG(node.stamp.mode) || node.name.size() < 2 * id_size_ - 2) return;
      had_any = true;
      added.repacked = added.repacked || FindIn(trees_, path) == nullptr;
    });
  }
  std::vector<const Packed*> old_packs;
  for (Packed& packed : packs_) {
    if (IsOld(packed, before, checksums)) {
      old_packs.push_back(&packed);
      continue;
    }
    packed.pack.ForEach([&](std::string_view id, uint64_t offset) {
      if (had_any) Genuine(packed.pack.ReadAt(offset), id);
      if (packed.pack.TypeAt(offset) == ObjectType::kCommit) added.commits.emplace(id);
    });
  }
  for (const auto& [id, file] : loose_) {
    if (HasStamp(before, file.path, file.stamp)) continue;
    if (Genuine(ReadLooseObject(file.path, id_size_, budget_), id).type == ObjectType::kCommit)
      added.commits.insert(id);
  }
  std::erase_if(added.commits, [&](const std::string& id) {
    const auto [first, end] = loose_.equal_range(id);
    return std::any_of(
               first, end,
               [&](const auto& one) { return FindIn(before, one.second.path) != nullptr; }) ||
           std::ranges::any_of(old_packs,
                               [&](const Packed* one) { return one->pack.Find(id).has_value(); });
  });
  return added;
}

}  // namespace evpack::harness::scanning
