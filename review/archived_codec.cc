// Examined as bytes, for the way between the steps of an audit.
#include <bit>
#include <tuple>
#include <type_traits>

#include "format/bytes.h"
#include "review/archived.h"

namespace evpack::verifier {
namespace {

// Each lists all members by position, so that one added to its struct stops the build here.
auto Members(Citation& value) {
  auto& [stream, index] = value;
  return std::tie(stream, index);
}
auto Members(Finding& value) {
  auto& [verdict, id, message, fix, path, processes, records, waiver] = value;
  return std::tie(verdict, id, message, fix, path, processes, records, waiver);
}
auto Members(Obligation& value) {
  auto& [id, title, verdict, findings, records, assumptions, summary] = value;
  return std::tie(id, title, verdict, findings, records, assumptions, summary);
}
auto Members(Claim& value) {
  auto& [name, verdict, obligations] = value;
  return std::tie(name, verdict, obligations);
}
auto Members(Measure& value) {
  auto& [name, unit, number, known] = value;
  return std::tie(name, unit, number, known);
}
auto Members(Touch& value) {
  auto& [name, decoy, record, processes] = value;
  return std::tie(name, decoy, record, processes);
}
auto Members(LedgerPlace& value) {
  auto& [ledger, index, witnessed] = value;
  return std::tie(ledger, index, witnessed);
}
auto Members(PackResult& value) {
  auto& [path, error, only_doubt, integrity, run_id, run_id_firm, task, streams, records, archived,
         preconditions, claims, controls, measures, rotate, waivers, id, sha256, detail] = value;
  return std::tie(path, error, only_doubt, integrity, run_id, run_id_firm, task, streams, records,
                  archived, preconditions, claims, controls, measures, rotate, waivers, id, sha256);
}
auto Members(DrillNote& value) {
  auto& [origin, record, wall, dead_man, mechanism, fence] = value;
  return std::tie(origin, record, wall, dead_man, mechanism, fence);
}
auto Members(DrillHistory& value) {
  auto& [failed, cited, start] = value;
  return std::tie(failed, cited, start);
}
auto Members(Examined& value) {
  auto& [kind, result, drills, roster, delay] = value;
  return std::tie(kind, result, drills, roster, delay);
}

// It only reads `value`.
template <typename Value>
void PutValue(std::string& out, Value& value) {
  if constexpr (std::is_same_v<Value, double>) {
    format::PutInt(out, std::bit_cast<uint64_t>(value));
  } else if constexpr (std::is_scalar_v<Value>) {
    std::array<char, format::kMaxVarint> bytes;
    out.append(bytes.data(), format::StoreVarint(bytes.data(), static_cast<uint64_t>(value)));
  } else if constexpr (requires { value.has_value(); }) {
    bool present = value.has_value();
    PutValue(out, present);
    if (present) PutValue(out, *value);
  } else if constexpr (requires { value.size(); }) {
    size_t size = value.size();
    PutValue(out, size);
    if constexpr (std::is_same_v<Value, std::string>) {
      out += value;
    } else {
      for (auto& element : value) PutValue(out, element);
    }
  } else {
    std::apply([&](auto&... member) { (PutValue(out, member), ...); }, Members(value));
  }
}

[[noreturn]] void FailGarbled() {
  Fail("a pack's result is garbled; use one version of evpack for all of an audit");
}

uint64_t TakeNumber(std::string_view& in) {
  const std::optional<uint64_t> number = format::TakeVarint(in);
  if (!number) FailGarbled();
  return *number;
}

template <typename Value>
void TakeValue(std::string_view& in, Value& value) {
  if constexpr (std::is_same_v<Value, double>) {
    if (in.size() < sizeof(value)) FailGarbled();
    value = std::bit_cast<double>(format::LoadInt<uint64_t>(in.data()));
    in.remove_prefix(sizeof(value));
  } else if constexpr (std::is_scalar_v<Value>) {
    value = static_cast<Value>(TakeNumber(in));
  } else if constexpr (requires { value.has_value(); }) {
    if (TakeNumber(in) != 0) TakeValue(in, value.emplace());
  } else if constexpr (requires { value.size(); }) {
    const uint64_t size = TakeNumber(in);
    if (size > in.size()) FailGarbled();
    if constexpr (std::is_same_v<Value, std::string>) {
      value = in.substr(0, size);
      in.remove_prefix(size);
    } else {
      for (uint64_t i = 0; i < size; ++i) TakeValue(in, value.emplace_back());
    }
  } else {
    std::apply([&](auto&... member) { (TakeValue(in, member), ...); }, Members(value));
  }
}

}  // namespace

std::string Examined::Encode() const {
  Examined copy = *this;
  std::string bytes;
  PutValue(bytes, copy);
  return bytes;
}

Examined Examined::Decode(std::string_view bytes) {
  Examined examined;
  TakeValue(bytes, examined);
  if (!bytes.empty()) FailGarbled();
  return examined;
}

}  // namespace evpack::verifier
