#pragma once

#include <string>
#include <string_view>

#include "base/file.h"

namespace evpack::writer {

// Where a stream's bytes go. Failures throw Error, naming it.
class Output {
 public:
  // `path` must not exist.
  static Output Create(const std::string& path);
  // `fd` stays the caller's.
  static Output Borrow(int fd);

  // Raises neither SIGPIPE nor SIGXFSZ.
  void Write(std::string_view bytes);
  // Puts what was written on disk, with the name of a created file. A pipe or socket has no disk.
  void Sync();
  const std::string& name() const { return name_; }

 private:
  Output(int fd, std::string name);
  void WriteFully(std::string_view bytes);

  int fd_;
  std::string name_;
  bool is_socket_ = false;
  bool has_disk_ = false;
  bool dirty_ = false;
  Fd owned_;
  // The folder of a created file, until it has been synced.
  Fd folder_;
};

}  // namespace evpack::writer
