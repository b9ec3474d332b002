// The records that a report shows in full.
#include <algorithm>

#include "review/detail/parts.h"

namespace evpack::review::details {
namespace {

constexpr size_t kMostExhibits = 400;
constexpr size_t kLargestExhibit = 8192;

// Cuts each list to `most` items, and each value to 20 times as many bytes.
void Abridge(google::protobuf::Message& message, int most) {
  using google::protobuf::FieldDescriptor;
  const auto& reflection = *message.GetReflection();
  const auto cut = [&](const std::string& text) {
    const size_t longest = 20 * static_cast<size_t>(most);
    return text.size() > longest ? Excerpt(text, longest) : text;
  };
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const bool nested = field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE;
    const bool text = field->cpp_type() == FieldDescriptor::CPPTYPE_STRING;
    if (!field->is_repeated()) {
      if (nested) Abridge(*reflection.MutableMessage(&message, field), most);
      if (text) reflection.SetString(&message, field, cut(reflection.GetString(message, field)));
      continue;
    }
    while (reflection.FieldSize(message, field) > most) reflection.RemoveLast(&message, field);
    for (int at = 0; at < reflection.FieldSize(message, field); ++at) {
      if (nested) Abridge(*reflection.MutableRepeatedMessage(&message, field, at), most);
      if (text) {
        reflection.SetRepeatedString(&message, field, at,
                                     cut(reflection.GetRepeatedString(message, field, at)));
      }
    }
  }
}

void Frame(const Seen& seen, Detail::Exhibit& exhibit) {
  exhibit.kind = KindOf(seen.record);
  exhibit.gist = Excerpt(Gist(seen.record), 120);
  if (seen.observer != nullptr) exhibit.source = Excerpt(seen.observer->source.name(), 120);
  exhibit.firm = seen.Firm();
  v1::Record record = seen.record;
  for (int most = 32; most > 0 && record.ByteSizeLong() > kLargestExhibit; most /= 2) {
    exhibit.abridged = true;
    record.DiscardUnknownFields();
    Abridge(record, most);
  }
  // A copy, because a message keeps the memory of what was cut from it.
  exhibit.record = std::make_shared<const v1::Record>(record);
}

}  // namespace

Exhibits::Exhibits(const PackResult& pack) {
  const std::vector<const Obligation*> all = AllChecks(pack);
  const auto add_findings = [&](Verdict verdict) {
    for (const Obligation* obligation : all) {
      for (size_t i = 0; i < std::min(obligation->findings.size(), kDetailedFindings); ++i) {
        const Finding& finding = obligation->findings[i];
        if (finding.verdict != verdict) continue;
        Add(finding.records, verdict == Verdict::kRefuted ? obligation->id : "");
      }
    }
  };
  add_findings(Verdict::kRefuted);
  for (size_t i = 0; i < std::min(pack.rotate.size(), kMostExhibits / 4); ++i)
    Add({pack.rotate[i].record});
  add_findings(Verdict::kUnproven);
  for (const Obligation* obligation : all) Add(obligation->records);
}

void Exhibits::Add(const std::vector<Citation>& records, const std::string& refutes) {
  for (size_t i = 0; i < std::min(records.size(), kDetailedCitations); ++i) {
    if (ranks_ == kMostExhibits) return;
    if (wanted_[records[i].stream].try_emplace(records[i].index, Want{ranks_, refutes}).second)
      ++ranks_;
  }
}

const Exhibits::Want* Exhibits::Find(const Stream& stream, uint64_t index) const {
  const auto of_stream = wanted_.find(stream.header.name);
  if (of_stream == wanted_.end()) return nullptr;
  const auto found = of_stream->second.find(index);
  return found == of_stream->second.end() ? nullptr : &found->second;
}

std::string_view Exhibits::Refutes(const Stream& stream, uint64_t index) const {
  const Want* want = Find(stream, index);
  return want == nullptr ? std::string_view() : want->refutes;
}

void Exhibits::Offer(const Stream& stream, uint64_t index, const Seen* seen, bool anyway) {
  const Want* want = Find(stream, index);
  if (want == nullptr && !anyway) return;
  Detail::Exhibit exhibit{.citation = {stream.header.name, index}, .kind = "does not parse"};
  if (seen != nullptr) Frame(*seen, exhibit);
  kept_.emplace(want == nullptr ? ranks_ : want->rank, std::move(exhibit));
  if (kept_.size() > kMostExhibits) kept_.erase(std::prev(kept_.end()));
}

std::vector<Detail::Exhibit> Exhibits::Finish() {
  std::vector<Detail::Exhibit> exhibits;
  for (auto& [rank, exhibit] : kept_) exhibits.push_back(std::move(exhibit));
  return exhibits;
}

}  // namespace evpack::review::details
