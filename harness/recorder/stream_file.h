#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"
#include "evpack/writer.h"

namespace evpack::harness {

// One stream and its file. It can hold room on the disk past the file's end, which nothing else can
// then take. One thread at a time may use it. Everything here throws Error, naming the file.
class StreamFile {
 public:
  struct Place {
    // Resolved. If it is empty, the file is in memory.
    std::string path;
    // For messages.
    std::string name;
  };

  // The file starts with `earlier`, and is created only once its header is signed.
  StreamFile(Place place, const Key& key, const StreamOptions& options, std::string_view earlier);
  StreamFile(const StreamFile&) = delete;
  StreamFile& operator=(const StreamFile&) = delete;
  // Removes the file unless it is to be kept, and gives back the room.
  ~StreamFile();

  void Keep(bool kept) { kept_ = kept; }
  const Place& place() const { return place_; }
  const Writer& writer() const { return *writer_; }

  // `step` adds at most about `bytes` to the stream.
  void Write(int64_t bytes, const std::function<void(Writer&)>& step);
  void Flush();
  void Seal(int64_t wall_ns);
  // For after the seal: other streams, and then the last sync.
  void Extend(std::string_view bytes);
  void Extend(const StreamFile& other);
  void Close();
  std::string Bytes() const;

  // The most that the file can hold once all is flushed.
  int64_t size() const { return flushed_ + unflushed_; }
  int64_t unflushed() const { return unflushed_; }
  // The room that is held past that. It is endless where the file system cannot hold any.
  int64_t room() const { return held_ - size(); }
  // Returns false if the disk has not that much.
  bool MakeRoom(int64_t bytes);
  int64_t FreeOnDisk() const;
  // Whether it has not even that much left.
  bool DiskIsFull(int64_t least) const;

 private:
  void GiveBackRoom();

  const Place place_;
  Fd file_;
  std::optional<Writer> writer_;
  bool kept_ = false;
  int64_t flushed_ = 0;
  int64_t unflushed_ = 0;
  int64_t held_ = 0;
};

}  // namespace evpack::harness
