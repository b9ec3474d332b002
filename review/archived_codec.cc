// Jobs and their results as bytes, for the way between the steps of an audit.
#include <bit>
#include <tuple>
#include <type_traits>

#include "base/error.h"
#include "format/bytes.h"
#include "review/archived.h"

namespace evpack::review {
namespace {

// Each lists all members by position, so that one added to its struct stops the build here.
auto Members(Citation& value) {
  auto& [stream, index] = value;
  return std::tie(stream, index);
}
auto Members(Argument& value) {
  auto& [kind, text, number] = value;
  return std::tie(kind, text, number);
}
auto Members(Statement& value) {
  auto& [code, arguments] = value;
  return std::tie(code, arguments);
}
auto Members(Finding& value) {
  auto& [verdict, what, reported, id, path, processes, records, depends_on, cause, extent, waiver,
         advice] = value;
  return std::tie(verdict, what, reported, id, path, processes, records, depends_on, waiver,
                  advice);
}
auto Members(Obligation& value) {
  auto& [id, verdict, findings, records, assumptions, summary] = value;
  return std::tie(id, verdict, findings, records, assumptions, summary);
}
auto Members(Claim& value) {
  auto& [name, verdict, obligations] = value;
  return std::tie(name, verdict, obligations);
}
auto Members(Measure& value) {
  auto& [name, unit, number, known, at_least] = value;
  return std::tie(name, unit, number, known, at_least);
}
auto Members(Touch& value) {
  auto& [name, decoy, record, processes] = value;
  return std::tie(name, decoy, record, processes);
}
auto Members(Usage::Model& value) {
  auto& [name, unplanned] = value;
  return std::tie(name, unplanned);
}
auto Members(Usage& value) {
  auto& [tokens, tokens_known, token_budget, time, time_budget, over_time, planned_model,
         model_calls, model_calls_known, models, more_models, blocked, endings] = value;
  return std::tie(tokens, tokens_known, token_budget, time, time_budget, over_time, planned_model,
                  model_calls, model_calls_known, models, more_models, blocked, endings);
}
auto Members(LedgerPosition& value) {
  auto& [ledger, index, witnessed] = value;
  return std::tie(ledger, index, witnessed);
}
auto Members(Sample& value) {
  auto& [harness, evaluation, id, epoch, attempt] = value;
  return std::tie(harness, evaluation, id, epoch, attempt);
}
auto Members(PackResult& value) {
  auto& [path, error, error_ends_in, only_doubt, integrity, run_id, run_id_firm, task, sample,
         transcript_sha256, streams, records, archived, preconditions, claims, controls, measures,
         usage, rotate, local_names, waivers, id, sha256, detail] = value;
  return std::tie(path, error, error_ends_in, only_doubt, integrity, run_id, run_id_firm, task,
                  sample, transcript_sha256, streams, records, archived, preconditions, claims,
                  controls, measures, usage, rotate, local_names, waivers, id, sha256);
}
auto Members(FailedDrill& value) {
  auto& [path, id, wall, dead_man, mechanism, fence, fault] = value;
  return std::tie(path, id, wall, dead_man, mechanism, fence, fault);
}
auto Members(DrillWindow& value) {
  auto& [from, dead_man_from, until] = value;
  return std::tie(from, dead_man_from, until);
}
auto Members(Examined& value) {
  auto& [kind, result, failed_drills, drill_window, roster, delay] = value;
  return std::tie(kind, result, failed_drills, drill_window, roster, delay);
}
auto Members(format::LedgerEntry& value) {
  auto& [kind, id, sha256, size, time] = value;
  return std::tie(kind, id, sha256, size, time);
}
auto Members(format::ArchivedPack& value) {
  auto& [index, added, preceded, entry, origin, witnessed] = value;
  return std::tie(index, added, preceded, entry, origin, witnessed);
}
auto Members(Job& value) {
  auto& [path, pack, drills] = value;
  return std::tie(path, pack, drills);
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

template <typename Value>
std::string Encoded(Value value) {
  std::string bytes;
  PutValue(bytes, value);
  return bytes;
}

template <typename Value>
Value Decoded(std::string_view bytes) {
  Value value;
  TakeValue(bytes, value);
  if (!bytes.empty()) FailGarbled();
  return value;
}

}  // namespace

std::string Examined::Encode() const { return Encoded(*this); }
Examined Examined::Decode(std::string_view bytes) { return Decoded<Examined>(bytes); }
std::string Job::Encode() const { return Encoded(*this); }
Job Job::Decode(std::string_view bytes) { return Decoded<Job>(bytes); }

}  // namespace evpack::review
