#pragma once

#include <optional>
#include <string>

#include "base/file.h"
#include "evpack/writer.h"

namespace evpack::harness {

inline constexpr const char* kProxyStream = "proxy";

// The stream of the proxy and the services. While the run lasts it is a file beside the pack, so
// that a killed recorder leaves what was flushed.
class ObserverStream {
 public:
  static std::string PathBeside(const std::string& pack) { return pack + ".proxy"; }

  // Throws Error if the file exists.
  ObserverStream(const std::string& pack, const Key& key, const std::string& run_id);
  ObserverStream(const ObserverStream&) = delete;
  ObserverStream& operator=(const ObserverStream&) = delete;
  // Removes the file if the run never got as far as Keep.
  ~ObserverStream();

  Writer& writer() { return *writer_; }
  void Keep() { kept_ = true; }
  // Appends the sealed stream to the pack, and removes the file once the copy is on disk.
  void MoveInto(const Fd& pack, const std::string& pack_name);

 private:
  const std::string path_;
  Fd file_;
  std::optional<Writer> writer_;
  bool kept_ = false;
};

}  // namespace evpack::harness
