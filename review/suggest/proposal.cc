#include "review/suggest/proposal.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "schema/values.h"

namespace evpack::review {
namespace {

constexpr size_t kLongestWritable = 1000;
constexpr size_t kLongestNote = 600;
// Well under what a policy may have, even if each byte needs an escape.
constexpr size_t kMostProposedBytes = size_t{3} << 19U;
// For the YAML and the comments around each thing.
constexpr size_t kBytesAround = 300;
// So that folders with a new name in each run leave room for the rest.
constexpr size_t kMostListItems = 200;

template <typename Texts>
std::string YamlStrings(const Texts& texts) {
  std::vector<std::string> strings;
  for (const std::string& text : texts) strings.push_back(YamlString(text));
  return Join(strings, ", ");
}

std::string WithoutMethods(v1::Destinations product) {
  const bool any = product.methods().empty();
  product.clear_methods();
  return YamlEntry(product) + (any ? "" : " for some methods");
}

// Entries that differ only in their methods become one.
void AddEntry(const v1::Destinations& product, std::map<std::string, v1::Destinations>& entries) {
  const auto [known, is_new] = entries.emplace(WithoutMethods(product), product);
  if (is_new) return;
  std::set<std::string> methods(product.methods().begin(), product.methods().end());
  methods.insert(known->second.methods().begin(), known->second.methods().end());
  known->second.mutable_methods()->Assign(methods.begin(), methods.end());
}

// How much it would add to the entries.
size_t BytesOfEntry(const v1::Destinations& product,
                    const std::map<std::string, v1::Destinations>& entries) {
  const auto known = entries.find(WithoutMethods(product));
  const auto has = [&](const std::string& method) {
    return std::ranges::count(known->second.methods(), method) > 0;
  };
  if (known != entries.end() && std::ranges::all_of(product.methods(), has)) return 0;
  return YamlEntry(product).size();
}

}  // namespace

bool IsWritableText(std::string_view text) {
  return !text.empty() && text.size() <= kLongestWritable && Trim(text) == text &&
         Printable(text) == text;
}

bool IsLiteral(std::string_view text) {
  return IsWritableText(text) && text.find('*') == std::string_view::npos;
}

std::string YamlString(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

std::string YamlEntry(const v1::Destinations& product) {
  std::vector<std::string> protocols;
  for (const int protocol : product.protocols())
    protocols.push_back(EnumName(static_cast<v1::Protocol>(protocol)));
  std::vector<std::string> ports;
  for (const std::string& port : product.ports())
    ports.push_back(port.find_first_not_of("0123456789") == port.npos ? port : YamlString(port));
  std::vector<std::string> lists;
  for (const auto& [key, items] : {std::pair{"hosts", YamlStrings(product.hosts())},
                                   {"protocols", Join(protocols, ", ")},
                                   {"ports", Join(ports, ", ")},
                                   {"methods", YamlStrings(product.methods())},
                                   {"paths", YamlStrings(product.paths())}}) {
    if (!items.empty()) lists.push_back(fmt::format("{}: [{}]", key, items));
  }
  return "{" + Join(lists, ", ") + "}";
}

bool Proposal::Fits(size_t bytes) {
  if (bytes == 0) return true;
  const bool fits = bytes_ + bytes + kBytesAround <= kMostProposedBytes;
  bytes_ += fits ? bytes + kBytesAround : 0;
  full_ = full_ || !fits;
  return fits;
}

ProposedSystem* Proposal::Named(const std::string& name, ProposedSystem::Kind kind) {
  if (!systems_.contains(name) && !Fits(2 * name.size())) return nullptr;
  return &systems_.try_emplace(name, ProposedSystem{.kind = kind}).first->second;
}

ProposedSystem* Proposal::Approve(const std::string& name, const v1::Destinations& product) {
  ProposedSystem* system = Named(name, ProposedSystem::Kind::kHost);
  if (system == nullptr || !Fits(BytesOfEntry(product, system->at))) return nullptr;
  AddEntry(product, system->at);
  return system;
}

std::set<std::string>* Proposal::Pin(const std::string& task, const v1::Tool& tool) {
  const std::tuple key(task, tool.site() == v1::Tool::PROVIDER, tool.name());
  const bool known = tools_.contains(key) && tools_[key].digests.contains(tool.digest());
  if (!known && !Fits(2 * (task.size() + tool.name().size()) + tool.digest().size()))
    return nullptr;
  tools_[key].digests.insert(tool.digest());
  return &tools_[key].relays_to;
}

void Proposal::Accept(List list, const std::string& item) {
  std::set<std::string>& items = lists_.at(list);
  if (items.contains(item)) return;
  full_ = full_ || items.size() == kMostListItems;
  if (items.size() < kMostListItems && Fits(item.size())) items.insert(item);
}

void Proposal::Learn(const v1::Destinations& product) {
  if (Fits(BytesOfEntry(product, learnt_))) AddEntry(product, learnt_);
}

void Proposal::Say(Note note, std::string_view text) {
  std::set<std::string>& notes = notes_.at(note);
  notes.insert(Printable(text.substr(0, kLongestNote)));
  if (notes.size() > kMostNotes + 1) notes.erase(std::prev(notes.end()));
}

void Proposal::ForgetNotes() { notes_ = {}; }

std::string Proposal::FreeName(const std::string& wanted) const {
  std::string name = wanted;
  for (int number = 2; given.FindSystem(name) != nullptr; ++number)
    name = fmt::format("{} {}", wanted, number);
  return name;
}

std::map<std::string, ProposedSystem> Proposal::Systems() const {
  std::map<std::string, ProposedSystem> systems = systems_;
  // A tool that was seen to act on the host has a system of its own, so that the others may not.
  std::map<std::tuple<std::string, bool, std::string>, std::string> names;
  for (const auto& [key, tool] : tools_) {
    const auto& [task, of_provider, name] = key;
    const bool alone = !tool.relays_to.empty();
    const auto [group, is_new] = names.try_emplace({task, of_provider, alone ? name : ""});
    if (is_new) {
      const std::string wanted(Trim(fmt::format("{} {}{}", task, of_provider ? "provider " : "",
                                                alone ? "tool " + name : "tools")));
      group->second = FreeName(wanted);
      for (int number = 2; systems.contains(group->second); ++number)
        group->second = FreeName(fmt::format("{} {}", wanted, number));
    }
    ProposedSystem& system = systems[group->second];
    system.kind =
        of_provider ? ProposedSystem::Kind::kProviderTools : ProposedSystem::Kind::kHostTools;
    system.bounded = system.keeps_nothing = system.firm = true;
    system.relays_to = tool.relays_to;
    for (const std::string& digest : tool.digests) system.tools.emplace(name, digest, task);
  }
  return systems;
}

void Proposal::AddTo(v1::Policy& policy) const {
  for (const auto& [name, proposed] : Systems()) {
    v1::System& system = *policy.add_systems();
    system.set_name(name);
    system.set_public_internet(proposed.kind == ProposedSystem::Kind::kInternet);
    for (const auto& [key, product] : proposed.at) *system.add_at() = product;
    for (const auto& [tool, digest, task] : proposed.tools) {
      v1::ToolPin& pin = *system.add_tools();
      pin.set_name(tool);
      pin.set_digest(digest);
      pin.set_task(task);
    }
    system.mutable_relays_to()->Add(proposed.relays_to.begin(), proposed.relays_to.end());
    if (proposed.bounded && proposed.relays_to.empty()) system.add_assume(v1::System::NO_RELAY);
    if (proposed.keeps_nothing) system.add_assume(v1::System::KEEPS_NOTHING);
  }
  const std::array<google::protobuf::RepeatedPtrField<std::string>*, kLists> fields = {
      policy.mutable_outputs(), policy.mutable_accepted_credentials(),
      policy.mutable_accepted_devices(), policy.mutable_accepted_capabilities()};
  for (size_t list = 0; list < kLists; ++list)
    fields.at(list)->Add(lists_.at(list).begin(), lists_.at(list).end());
}

std::vector<std::string> Proposal::Learnt() const {
  std::vector<std::string> entries;
  entries.reserve(learnt_.size());
  for (const auto& [key, product] : learnt_) entries.push_back(YamlEntry(product));
  return entries;
}

}  // namespace evpack::review
