#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "evpack/writer.h"
#include "format/draft_file.h"
#include "format/note.h"

namespace evpack::harness {

// The streams that a writer's own stream cites, and the copies of them that make its file a pack.
// The pins have a source of their own, so they may come at any time.
class PinnedStreams {
 public:
  // `writer` has just created `path` with those options, and must outlive this.
  PinnedStreams(Writer& writer, const std::string& path, StreamOptions options);

  // Each throws Error, having pinned nothing, unless the pack could be whole with those pins.
  std::vector<v1::Pin> PinFile(const std::string& path);
  v1::Pin PinNote(std::string_view note);

  // Before the seal.
  void EndSource();
  // Once the writer has written its last: puts the copies behind its stream, on disk.
  void AppendCopies();

 private:
  void CheckPinnable(const std::string& name, const std::string& origin) const;
  v1::Pin Cite(const format::Checkpoint& checkpoint);

  Writer& writer_;
  const std::string path_;
  const StreamOptions options_;
  Fd file_;
  bool declared_ = false;
  // The last checkpoint of each stream that was copied, by origin.
  std::map<std::string, format::Checkpoint> copied_;
  std::vector<std::unique_ptr<format::DraftFile>> copies_;
};

}  // namespace evpack::harness
