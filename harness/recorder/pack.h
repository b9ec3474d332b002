#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "harness/recorder/stream_file.h"

namespace evpack::harness {

// A pack while it is written. Stream 0 is its file. Each other stream is a file beside it until the
// seal, so that a killed recorder leaves what was flushed.
//
// Room for the pack's end is held on the disk. Once no more is to be had, bulky records give way to
// those that a verdict needs most, and a gap says so.
//
// One thread at a time may use it. Everything here throws Error.
class Pack {
 public:
  struct Stream {
    Key key;
    StreamOptions options;
  };

  static std::string PathBeside(const std::string& pack, const std::string& stream) {
    return pack + "." + stream;
  }

  // The file starts with `earlier`. It is removed again unless Keep is called.
  Pack(const StreamFile::Place& place, const std::vector<Stream>& streams,
       std::string_view earlier);
  void Keep();

  // `bytes` is the record's size.
  void Append(size_t stream, const v1::Record& record, int64_t bytes);
  void Attach(const std::string& name, const std::string& content);
  // Returns whether there was anything to flush.
  bool Flush();
  // Whether the disk has had no more room at any time. With `look`, it is asked now.
  bool Cramped(bool look);

  // Seals each stream but the first.
  std::vector<v1::Pin> SealOthers();
  // Seals the first, and puts the others and `later` behind it.
  void Seal(int64_t wall_ns, std::string_view later);

  const StreamFile& file() const { return files_.front(); }

 private:
  // Whether that much would leave `reserve` for the end.
  bool Fits(size_t stream, int64_t bytes, int64_t reserve) const;
  bool Grow(size_t stream, int64_t bytes);
  // The first file must also take a copy of the others.
  int64_t Owed(size_t stream) const;
  bool Admits(size_t stream, int64_t bytes, int64_t reserve);

  std::deque<StreamFile> files_;
  int64_t room_ = 0;
  bool cramped_ = false;
  bool untouched_ = true;
  // The streams and sources that have lost a record.
  std::set<std::pair<size_t, uint32_t>> gaps_;
};

}  // namespace evpack::harness
