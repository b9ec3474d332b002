#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "evpack/v1/records.pb.h"

// Link evpack_json for these.
namespace evpack {

inline constexpr size_t kLongestJsonLine = size_t{16} << 20;

// A line that a harness sends: a control line, an attachment, or else a record.
struct InputLine {
  struct Attachment {
    std::string name;
    std::string content;
  };

  bool flush = false;
  bool checkpoint = false;
  // A `pin` that names a file, or holds a signed note, in place of a record's fields.
  std::optional<std::string> pin_file;
  std::optional<std::string> pin_note;
  std::optional<Attachment> attach;
  v1::Record record;
};

// As ParseRecordJson, but an error repeats nothing from the line, not even an unknown key.
InputLine ParseInputLine(std::string_view line);

}  // namespace evpack
