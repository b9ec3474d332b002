#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace evpack::importers {

// A `logformat`, which cuts the lines that Squid wrote with it into fields.
class SquidLogFormat {
 public:
  // The fields that a request is made from. No other is kept.
  enum Field : uint8_t {
    kSeconds,
    kFraction,
    kStart,
    kDate,
    kElapsed,
    kMethod,
    kUrl,
    kDomain,
    kPort,
    kPath,
    kResult,
    kStatus,
    kHierarchy,
    kServer,
    kClient,
    kIgnored,
  };
  // A field that the format lacks is empty.
  using Fields = std::array<std::string_view, kIgnored>;

  // The bytes that a field can hold.
  enum class Shape : uint8_t { kNumber, kTag, kWord, kText, kQuoted, kTime };

  // A format code, and the text that follows it.
  struct Part {
    std::string code;
    // For a date, its pattern, even if that is the default.
    std::string argument;
    Field field = kIgnored;
    Shape shape = Shape::kWord;
    bool padded = false;
    bool last = false;
    size_t precision = 0;
    // How many words a date has.
    size_t words = 0;
    std::string then;
  };

  // Takes a format, or `squid`, `common` or `combined`. Throws Error, starting with `where`, if it
  // is malformed or logs no time or no destination.
  SquidLogFormat(std::string_view format, const std::string& where);

  // Null if the format lacks the field.
  const Part* Find(Field field) const;

  // Returns what is wrong with the line, or nothing. The agent chooses some fields, so a line that
  // can be cut in two ways is wrong. The fields point into `line`.
  std::string_view Cut(std::string_view line, Fields& fields) const;

 private:
  struct Search;
  void Match(size_t index, std::string_view rest, Search& search) const;
  void AssignFields();

  bool built_in_ = false;
  std::string lead_;
  std::vector<Part> parts_;
};

}  // namespace evpack::importers
