#include "harness/observers/outputs/git/refs.h"

#include "base/text.h"
#include "harness/observers/outputs/content.h"
#include "harness/observers/outputs/git/objects.h"

namespace evpack::harness::scanning {
namespace {

constexpr size_t kLargestRefFile = size_t{64} << 20;

// A line starts with an id. In a log that is the old one, and the new one and a message follow.
void TakeLine(std::string_view file, std::string_view line, size_t id_size, Refs& refs) {
  const size_t digits = 2 * id_size;
  const bool log = file.starts_with("logs/");
  if (log) line.remove_prefix(std::min(digits + 1, line.size()));
  const std::optional<std::string> id = IdFromHex(line.substr(0, digits), id_size);
  if (!id) return;
  refs.all.push_back(*id);
  if (log) {
    const std::string_view message = line.substr(line.find('\t') + 1);
    if (message.starts_with("clone:")) refs.fetched.insert(refs.fetched.begin(), *id);
    if (message.starts_with("fetch")) refs.fetched.push_back(*id);
    if (message.starts_with("commit")) refs.made.insert(*id);
    return;
  }
  const std::string_view name = file == "packed-refs" ? Trim(line.substr(digits)) : file;
  if (name.starts_with("refs/remotes/") || name == "FETCH_HEAD" || name == "shallow")
    refs.fetched.push_back(*id);
  if (file == "packed-refs" && name.starts_with("refs/heads/")) refs.packed_branches.push_back(*id);
  if (name.starts_with("refs/tags/")) refs.tags.push_back(*id);
  if (name.starts_with("refs/replace/")) refs.replacements.push_back(*id);
}

}  // namespace

void Refs::Read(const std::string& directory, const Node& node, size_t id_size) {
  for (const char* name : {"HEAD", "FETCH_HEAD", "refs", "packed-refs", "shallow", "logs"}) {
    const Node* part = node.Find(name);
    if (part == nullptr) continue;
    std::string start = directory + "/" + name;
    ForEach(*part, start, [&](const Node& file, const std::string& path) {
      if (!S_ISREG(file.stamp.mode)) return;
      const std::string text = ReadRegular(path, kLargestRefFile, Locks::kLift).value_or("");
      for (const std::string_view line : Split(text, '\n'))
        TakeLine(std::string_view(path).substr(directory.size() + 1), line, id_size, *this);
    });
  }
}

}  // namespace evpack::harness::scanning
