#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace google::protobuf {
class FieldDescriptor;
}
namespace evpack::v1 {
class Record;
}

// Link evpack_json for these, which the verifier does without.
namespace evpack {

// One line of JSON, without its newline: `stream`, `index`, and then the record's fields under
// their names in the schema. It loses nothing, and is safe to print on a terminal.
//
//   bytes           a string if they are UTF-8, and otherwise {"hex": "ff00"}
//   a hash          a string of hex digits
//   an enum         its short name, as in "high_risk", or its number if it has none
//   a clock's time  a string of digits, because many readers round numbers above 2^53
//   other integers  a number, or a string of digits from 2^53 up
//   Duration        "1.500s", and a Timestamp in RFC 3339; out of range, an object of its fields
//   unknown fields  their wire bytes in hex, as `unknown_fields` of the message that holds them
//
// A null `record`, which stands for bytes that do not parse, gives `"unparsed": true`.
std::string RecordJson(std::string_view stream, uint64_t index, const v1::Record* record);

// The reverse: one line, with or without its line end, of at most 16 MiB. `stream` and `index` are
// ignored. An enum may be in any case, an integer a number or a string of digits, and a Duration
// also "30m" or the like. Throws Error, naming the field but no file or line, for an unknown or
// repeated key, a value of the wrong type or range, a second body, or no body. The source and the
// times are as the line gave them, so overwrite those that its writer may not choose.
v1::Record ParseRecordJson(std::string_view line);

// Whether a `bytes` field always goes as hex.
bool IsHashField(const google::protobuf::FieldDescriptor& field);

}  // namespace evpack
